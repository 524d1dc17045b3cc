"""Exploring by noise that is a function of the state, and is held for several steps."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.base.actor_critic import ActorCritic
from jrl.algorithms.base.state import Decision
from jrl.algorithms.parts.agents import params_of
from jrl.algorithms.parts.team_view import TeamView
from jrl.core.frozen import Settings
from jrl.networks.calls import Mode
from jrl.networks.heads import actor_head
from jrl.networks.sde import Loaded, with_sde
from jrl.regimes import FromReplay, Regime
from jrl.schedules import Clock
from jrl.settings import Finite, Size, setting
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import parts, show, width

LOADED = Mode(noisy=True)
"""The mode in which a network with gSDE gives `Loaded` outputs."""


class SDE(Settings):
    """The fields of gSDE. While the policy explores, its carry holds each env's noise."""

    use_sde: bool = setting(False, "Explore by state-dependent noise (gSDE), which is smooth.")
    sde_sample_freq: Size | None = setting(
        None, "Steps for which that noise is held. None holds it for a round.", needs="use_sde"
    )

    def validate(self) -> None:
        super().validate()
        if self.use_sde and self.recurrent:  # type: ignore[attr-defined]
            raise ValueError("use_sde excludes a recurrent encoder. Leave one of them out.")

    def check_spec(self, spec: Spec) -> None:
        """Raise `ValueError` if the algorithm cannot work with `spec`."""
        super().check_spec(spec)  # type: ignore[misc]
        if self.use_sde and not all(isinstance(x, Box) for x in parts(spec.action)):
            raise ValueError(
                f"use_sde needs continuous actions, but {spec.name} has {show(spec.action)}. "
                "Leave it out."
            )

    def _with_noise(self, key: Array, loaded: Loaded, carry: Any, clock: Clock) -> Any:
        """Return the outputs with noise in their means, and the new carry.

        An env's noise is drawn again once the clock has moved, which it does between rounds, after
        `sde_sample_freq` steps, and in a new episode, whose carry is all zeros.
        """
        weights = jax.random.normal(key, loaded.loadings.shape, jnp.float32)
        age = jnp.zeros(len(weights), jnp.int32)
        if carry is not None:
            age = jnp.where(carry["drawn_at"] == clock.low, carry["age"], 0)
            age = age if self.sde_sample_freq is None else age % self.sde_sample_freq
            weights = jax.vmap(jnp.where)(age > 0, carry["weights"], weights)
        carry = {"weights": weights, "age": age + 1, "drawn_at": jnp.full(len(age), clock.low)}
        return loaded.shifted(weights), carry


class SoftActorCritic(SDE, ActorCritic):
    """An actor-critic whose policy is a squashed Gaussian, with or without gSDE."""

    log_std_init: Finite | None = setting(
        None, "The log deviation of that noise's weights at the start. None is -3.", needs="use_sde"
    )

    def policy(self, key: Array, state: Any, obs: Any, carry: Any, explore: bool) -> Decision:
        if not (explore and self.use_sde):
            return super().policy(key, state, obs, carry, explore)
        view, (actors, heads, _) = TeamView(state.spec), self._networks(state.spec)
        obs, params = view.observe(obs), params_of(state.team.actors)
        ((group, loaded),) = actors.step(params, obs, None, key, LOADED).outputs.items()
        outputs, carry = self._with_noise(key, loaded, carry, state.clock)
        action = heads[group].choose(key, outputs, obs["agents"][group], False, None)
        return Decision(view.ungrouped({group: action}), carry)

    def regime(self) -> Regime:
        regime = super().regime()
        if self.use_sde and isinstance(regime, FromReplay):
            return dataclasses.replace(regime, carries_noise=True)
        return regime

    def _actor_head(self, space: Any) -> Any:
        def head(network: nn.Module, features: Array) -> Any:
            mean = actor_head(network, features, width(space))
            return with_sde(network, features, mean, self.log_std_init, squashed=True)

        return head if self.use_sde else super()._actor_head(space)
