"""An env with gymnax's older `step`, which gives one flag for all ends."""

import dataclasses
import warnings
from typing import Any

import jax.numpy as jnp
from jax import Array

from jrl.envs.adapters.adapted import Adapted, Adapter
from jrl.envs.declared import name_of_env

_LIMITS = "max_steps_in_episode", "max_timesteps", "max_steps"


class FromOldGymnax(Adapter):
    """An end at the params' time limit is a truncation, unless `is_terminal` holds without it."""

    def __init__(self, env: Any, name: str | None = None) -> None:
        super().__init__(env, name or name_of_env(env))
        for team in ("groups", "cooperative"):
            if hasattr(env, team):
                setattr(self, team, getattr(env, team))
        # A wrapper may hand out the `step_env` of the env inside, which would bypass it.
        self.shows_ends = hasattr(type(env), "step_env") and hasattr(type(env), "reset_env")
        if not self.shows_ends:
            warnings.warn(
                f"{self.name} has no step_env, and its step hides an episode's last observation. "
                "Its time limit therefore counts as a true end.",
                stacklevel=5,
            )

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    def reset_env(self, key: Array, params: Any) -> tuple[Any, Adapted]:
        obs, inner = (self.env.reset_env if self.shows_ends else self.env.reset)(key, params)
        return obs, Adapted.first(inner)

    def step_env(self, key: Array, state: Adapted, action: Any, params: Any) -> Any:
        step = self.env.step_env if self.shows_ends else self.env.step
        obs, inner, reward, done, info = step(key, state.inner, action, params)
        done, time = jnp.asarray(done, bool).reshape(()), state.time + 1
        timed_out = done & self._is_only_the_limit(inner, time, params)
        return obs, Adapted(inner, time, timed_out), reward, done & ~timed_out, info

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(params)

    def observation_space(self, params: Any) -> Any:
        return self.env.observation_space(params)

    def _is_only_the_limit(self, inner: Any, time: Array, params: Any) -> Any:
        limit = next((name for name in _LIMITS if hasattr(params, name)), None)
        if limit is None or not self.shows_ends:
            return False
        endless = dataclasses.replace(params, **{limit: 2**31 - 1})
        try:
            by_the_rules = jnp.asarray(self.env.is_terminal(inner, endless), bool).reshape(())
        except (AttributeError, NotImplementedError):
            by_the_rules = jnp.array(False)
        return (time >= getattr(params, limit)) & ~by_the_rules
