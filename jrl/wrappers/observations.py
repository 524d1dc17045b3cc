"""Wrappers that change what an agent sees. An action mask passes through them as it is."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.inputs import as_int
from jrl.envs import Env, Step, make
from jrl.envs.env import Info
from jrl.masks import with_mask_of, without_mask
from jrl.settings import Size
from jrl.spaces import Box, MultiDiscrete, Spec, zeros
from jrl.spaces.definitions import (
    Space,
    counts,
    is_per_agent,
    is_space,
    map_spaces,
    one_agent,
    parts,
    starts,
    with_agents,
)
from jrl.spaces.readings import channels_first, holds_pixels, with_channels
from jrl.wrappers.base import Wrapper, WrapperState, as_function, select

MOST_STACKED = 10_000_000


def stack_frames(env: Any, frames: int) -> Env:
    """Show the last `frames` observations along the last axis, oldest first.

    An episode begins with its first frame repeated. A team's world state is stacked too. A picture
    whose channels come first is stacked along those.
    """
    spec = (env := make(env)).spec
    found = jax.tree.leaves(_each_frame(spec, _has_channels_first, spec.observation))
    return StackFrames(frames=frames, by_channel=any(x is True for x in found) or None)(env)


def map_observation(env: Any, function: Callable[[Any], Any]) -> Env:
    """Show each agent `function(obs)`. A team's world state stays as it is."""
    return MapObservation(function=function)(env)


class StackFrames(Wrapper):
    _keeps_goals: ClassVar[bool] = False

    frames: Size
    by_channel: bool | None = None

    def spec(self, env: Env) -> Spec:
        values = self.frames * sum(math.prod(space.shape) for space in parts(env.spec.observation))
        as_int(values, f"The number of values in {self.frames:,} frames", limit=MOST_STACKED)

        def widen(space: Space, lead: int) -> Space:
            if self._axis(space, lead) == -3:
                *rest, channels, height, width = space.shape
                wide = space.replace(shape=(*rest, channels * self.frames, height, width))
                return with_channels(jax.tree.map(by_channel, wide), "first")
            *rest, last = space.shape if len(space.shape) > lead else (*space.shape, 1)
            wide = space.replace(shape=(*rest, last * self.frames))
            if isinstance(space, MultiDiscrete):
                one = one_agent(space) if lead else space
                nvec, start = (tuple(tile(x(one)).ravel().tolist()) for x in (counts, starts))
                return wide.replace(nvec=nvec, start=start)
            # A bound with one entry holds for all. One for each entry is repeated with them.
            return jax.tree.map(lambda x: x if np.shape(x)[-1:] in ((), (1,)) else tile(x), wide)

        def by_channel(bound: Any) -> Any:
            return bound if np.shape(bound)[-3:-2] in ((), (1,)) else tile(bound, 1, 1)

        def tile(bound: Any, *later: int) -> Any:
            return (jnp if isinstance(bound, jax.Array) else np).tile(bound, (self.frames, *later))

        return env.spec.replace(observation=_each_frame(env.spec, widen, env.spec.observation))

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        obs, state = env.reset(key)
        stack = self._repeated(env.spec, obs)
        return stack, WrapperState(state, stack)

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        def push(frame: Array, lead: int, stack: Array, space: Space) -> Array:
            frame, axis = _with_last_axis(frame, lead), self._axis(space, lead)
            older = jax.lax.slice_in_dim(stack, frame.shape[axis], None, axis=axis)
            return jnp.concatenate([older, frame], axis)

        step, info = env.step_with_info(key, state.env_state, action)
        next_obs = _each_frame(env.spec, push, step.next_obs, state.memory, env.spec.observation)
        obs = select(step.done, self._repeated(env.spec, step.obs), next_obs)
        return step._replace(obs=obs, state=WrapperState(step.state, obs), next_obs=next_obs), info

    def _repeated(self, spec: Spec, obs: Any) -> Any:
        def repeat(frame: Array, lead: int, space: Space) -> Array:
            counts = (self.frames, 1, 1)[: -self._axis(space, lead)]
            return jnp.tile(_with_last_axis(frame, lead), counts)

        return _each_frame(spec, repeat, obs, spec.observation)

    def _axis(self, space: Space, lead: int) -> int:
        return -3 if self.by_channel and _has_channels_first(space, lead) else -1


def _has_channels_first(space: Space, lead: int) -> bool:
    return len(space.shape) - lead >= 3 and channels_first(space)


def _each_frame(spec: Spec, function: Callable[..., Any], obs: Any, *others: Any) -> Any:
    """Apply `function(leaf, axes of agents, *other leaves)` to all but masks and `alive`."""
    own_state = bool(spec.team) and is_per_agent(spec.observation.get("state"), spec.groups)

    def apply(path: Any, leaf: Any, *rest: Any) -> Any:
        names = [getattr(key, "key", None) for key in path]
        lead = int(bool(spec.team) and (names[0] == "agents" or own_state))
        is_mask = names[2 * lead :][:1] == ["action_mask"] or (spec.team and names[0] == "alive")
        return leaf if is_mask else function(leaf, lead, *rest)

    return jax.tree.map_with_path(apply, obs, *others, is_leaf=is_space)


def _with_last_axis(frame: Array, lead: int) -> Array:
    return frame if frame.ndim > lead else frame[..., None]


class MapObservation(Wrapper):
    _keeps_goals: ClassVar[bool] = False

    function: Annotated[Any, as_function]

    def spec(self, env: Env) -> Spec:
        spaces, sizes = env.spec.observation, env.spec.groups
        if not env.spec.team:
            return env.spec.replace(observation=self._spaces(spaces))
        views = spaces["agents"].items()
        agents = {g: with_agents(self._spaces(one_agent(view)), sizes[g]) for g, view in views}
        return env.spec.replace(observation=spaces | {"agents": agents})

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        obs, state = env.reset(key)
        return self._observe(env.spec, obs), state

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        step, info = env.step_with_info(key, state, action)
        obs, next_obs = (self._observe(env.spec, x) for x in (step.obs, step.next_obs))
        return step._replace(obs=obs, next_obs=next_obs), info

    def _observe(self, spec: Spec, obs: Any) -> Any:
        def view(obs: Any) -> Any:
            return with_mask_of(obs, self.function(without_mask(obs)))

        if not spec.team:
            return view(obs)
        return obs | {"agents": {group: jax.vmap(view)(x) for group, x in obs["agents"].items()}}

    def _spaces(self, spaces: Any) -> Any:
        """Return boxes for what one agent sees. uint8 stays pixels if it came from pixels."""
        seen = without_mask(spaces)
        had_pixels = any(jax.tree.leaves(map_spaces(holds_pixels, seen)))

        def box(x: jax.ShapeDtypeStruct) -> Box:
            low, high = (0, 255) if had_pixels and x.dtype == np.uint8 else (-np.inf, np.inf)
            return Box(np.float32(low), np.float32(high), x.shape, np.dtype(x.dtype))

        mapped = jax.tree.map(box, jax.eval_shape(lambda: self.function(zeros(seen))))
        return with_mask_of(spaces, mapped)
