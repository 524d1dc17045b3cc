"""An env with gymnax's older `step`, which gives one flag for all ends."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs.adapters.adapted import Adapted, Adapter
from jrl.envs.declared import name_of_env
from jrl.envs.layers import bypassed, check_hooks
from jrl.envs.lazy_reset import reset_where

_LIMITS = (
    "max_steps_in_episode", "max_timesteps", "max_steps", "max_episode_steps", "episode_length",
    "time_limit", "horizon",
)  # fmt: skip
_NEVER = 2**30


class FromOldGymnax(Adapter):
    """An end is a truncation if the episode would have gone on without the params' time limit."""

    def __init__(self, env: Any, name: str | None = None) -> None:
        super().__init__(env, name or name_of_env(env))
        for declared in ("groups", "cooperative"):
            if hasattr(env, declared):
                setattr(self, declared, getattr(env, declared))
        self.shows_ends = all(
            hasattr(env, f"{x}_env") and not bypassed(env, x, f"{x}_env") for x in ("step", "reset")
        )
        if not self.shows_ends:
            check_hooks(env)

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    def reset_env(self, key: Array, params: Any) -> tuple[Any, Adapted]:
        obs, inner = (self.env.reset_env if self.shows_ends else self.env.reset)(key, params)
        return obs, Adapted.first(inner)

    def step_env(self, key: Array, state: Adapted, action: Any, params: Any) -> Any:
        inputs, time = (key, state.inner, action, params), state.time + 1
        obs, inner, reward, done, info = self._step(*inputs)
        if (limit := self._limit(params)) is None:
            timed_out = jnp.array(False)
        elif (by_the_rules := self._is_terminal(inner, _with(params, limit, _NEVER))) is not None:
            timed_out = done & (time >= getattr(params, limit)) & ~by_the_rules
        else:
            last, timed_out = reset_where(done, self._past_the_limit, inputs, (obs, False))
            obs = obs if self.shows_ends else last
        return obs, Adapted(inner, time, timed_out), reward, done & ~timed_out, info

    def action_space(self, params: Any) -> Any:
        return self.env.action_space(params)

    def observation_space(self, params: Any) -> Any:
        return self.env.observation_space(params)

    def _step(self, *inputs: Any) -> Any:
        step = self.env.step_env if self.shows_ends else self.env.step
        obs, inner, reward, done, info = step(*inputs)
        return obs, inner, reward, jnp.asarray(done, bool).reshape(()), info

    def _limit(self, params: Any) -> str | None:
        """Return the param that holds the time limit, or None if the env says that it has none."""
        if name := next((name for name in _LIMITS if hasattr(params, name)), None):
            return None if getattr(params, name) is None else name
        if getattr(self.env, _LIMITS[0], "unsaid") is None:
            return None
        raise ValueError(
            f"{self.name}.step has one flag for all ends, and its params name no time limit, so a "
            "limit cannot be told from a true end. Take the limit from a param called "
            "max_steps_in_episode. If there is none, give the class max_steps_in_episode = None."
        )

    def _is_terminal(self, inner: Any, params: Any) -> Array | None:
        if not self.shows_ends:
            return None
        try:
            return jnp.asarray(self.env.is_terminal(inner, params), bool).reshape(())
        except (AttributeError, NotImplementedError):
            return None

    def _past_the_limit(self, key: Array, inner: Any, action: Any, params: Any) -> Any:
        """Take the last step again with later limits. Return what it shows, and if it goes on."""
        limit: Any = self._limit(params)
        # The nearest limit keeps true an observation that tells the time. The far one serves where
        # a step counts as several.
        (near, _, _, near_ends, _), (far, _, _, far_ends, _) = (
            self._step(key, inner, action, _with(params, limit, later))
            for later in (getattr(params, limit) + 1, _NEVER)
        )
        return jax.tree.map(lambda a, b: jnp.where(near_ends, b, a), near, far), ~far_ends


def _with(params: Any, name: str, value: Any) -> Any:
    if isinstance(params, tuple):
        return params._replace(**{name: value})  # type: ignore[attr-defined]
    return dataclasses.replace(params, **{name: value})
