"""Stepping a batch of environments under a policy, for training and for evaluation alike."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.core import mesh
from jrl.envs import Env
from jrl.envs.env import KEPT, KEPT_AMOUNTS, SHAPED, TRACKED, Info
from jrl.hosted.terms import LIFE_LOST, SCORE
from jrl.networks.memory import zero_where
from jrl.spaces import zeros
from jrl.spaces.conforming import clip, conform
from jrl.transition import Transition

Policy = Callable[[Array, Any, Any], Any]
"""`policy(key, obs, carry)`, which gives a `Decision`."""


def policy_of(algo: Any, state: Any, explore: bool) -> Policy:
    """Return the algorithm's policy at `state`."""
    return lambda key, obs, carry: algo.act(key, state, obs, explore, carry)


class Collector(struct.PyTreeNode):
    """Environments in mid-episode. Every leaf is `[envs, ...]`."""

    env_state: Any
    obs: Any
    carry: Any
    episode_return: Any
    episode_length: Array

    @classmethod
    def create(cls, key: Array, env: Env, policy: Policy, envs: int, first: Any = None) -> Self:
        """Start an episode in each of `envs` environments. `first` is what host envs observed."""

        def reset(key: Array, first: Any) -> tuple[Any, Any]:
            return (env if first is None else dataclasses.replace(env, params=first)).reset(key)

        obs, env_state = jax.vmap(reset)(jax.random.split(key, envs), first)
        carry = jax.tree.map(jnp.zeros_like, jax.eval_shape(policy, key, obs, None).carry)
        return cls(env_state, obs, carry, zeros(env.spec.reward, envs), jnp.zeros(envs, jnp.int32))

    def decide(self, key: Array, policy: Policy) -> Any:
        """Return what the policy does in the `step` with this key."""
        return policy(self._keys(key)[0], self.obs, self.carry)

    def step(
        self, key: Array, env: Env, policy: Policy, shaping: Any = None
    ) -> tuple[Self, Transition, dict[str, Any]]:
        """Take one step everywhere.

        `shaping` weighs the env's shaped reward, which enters the transitions and no return.

        Returns:
            The collector, the transitions `[envs]`, and the episodes' `"return"`, `"length"`
            and tracked metrics up to and with this step, each `[envs]`.
        """
        action, carry, extras = self.decide(key, policy)
        # A policy may have been trained within wider bounds than this env's.
        taken = clip(action, env.spec.action)
        # Else a loop or a lazy reset in the env would ask the other devices at each turn.
        stepping = mesh.each_row(env.step_with_info, len(self.episode_length))
        keys = mesh.dealt(lambda key: self._keys(key)[1:], key, len(self.episode_length))
        step, info = stepping(keys, self.env_state, taken)
        reward, terminated = step.reward, step.terminated
        terminated = terminated | info[LIFE_LOST] if LIFE_LOST in info else terminated
        reward = reward if shaping is None else _shaped(reward, info, shaping, env)
        kept = info.get(KEPT, {}) | info.get(KEPT_AMOUNTS, {}) or None
        transition = Transition(
            self.obs, action, reward, step.next_obs, terminated, step.truncated, extras, info=kept
        )
        returns = jax.tree.map(jnp.add, self.episode_return, info.get(SCORE, step.reward))
        length = self.episode_length + 1
        carry, counts = zero_where(transition.done, carry), zero_where(step.done, (returns, length))
        collector = type(self)(step.state, step.obs, carry, *counts)
        return collector, transition, {"return": returns, "length": length, **info.get(TRACKED, {})}

    @property
    def ended(self) -> Array:
        """Whether the last step ended each episode. A lost life does not."""
        return self.episode_length == 0

    def no_metrics(self, key: Array, env: Env, policy: Policy) -> dict[str, Any]:
        """Return zeros in the shape of the metrics that `step` gives."""
        shapes = jax.eval_shape(lambda: self.step(key, env, policy)[2])
        return jax.tree.map(jnp.zeros_like, shapes)

    def _keys(self, key: Array) -> Array:
        return jax.random.split(key, 1 + len(self.episode_length))


def _shaped(reward: Any, info: Info, weight: Array, env: Env) -> Any:
    if SHAPED not in info:
        raise ValueError(f"shaping_steps is set, but the info of {env.name} has no {SHAPED!r}.")
    shaped = conform(info[SHAPED], env.spec.reward, jax.tree.leaves(reward)[0].shape[:1], SHAPED)
    return jax.tree.map(lambda plain, more: plain + weight * more, reward, shaped)
