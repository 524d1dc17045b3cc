"""Jumanji's environments, each played by one agent."""

import copy
import dataclasses
import functools
import inspect
import math
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import jumanji
import jumanji.viewer
import numpy as np
from gymnax.environments import spaces
from jax import Array
from jumanji.wrappers import AutoResetWrapper, VmapAutoResetWrapper, VmapWrapper

from jrl.core.inputs import match_name
from jrl.envs.adapters.adapted import Adapted, Adapter
from jrl.envs.env import TRACKED
from jrl.envs.layers import check_spares, without
from jrl.envs.params import convert_like

# They show a stack of faces or of blocks.
_PLANES = "RubiksCube", "FlatPack"
_SPARE = AutoResetWrapper, VmapAutoResetWrapper, VmapWrapper


class FromJumanji(Adapter):
    """Observations are dicts, and the env's extras are tracked by their last values.

    Where a mask has an entry for each combination of a `MultiDiscrete`, the action is the number of
    that combination. Where several agents have rewards, the one player earns their sum.
    """

    default_params = None

    def __init__(self, env: Any, name: str) -> None:
        super().__init__(env, name)
        spec = env.action_spec
        obs = jax.eval_shape(env.reset, jax.random.PRNGKey(0))[1].observation
        mask = getattr(getattr(obs, "action_mask", None), "shape", None)
        counts = getattr(spec, "num_values", None)
        if counts is None and mask is not None:
            counts = np.full(spec.shape, mask[-1])
        self.counts: Any = None if counts is None else np.asarray(counts)
        sizes = () if counts is None else tuple(np.ravel(counts).tolist())
        self.is_joint = len(sizes) > 1 and mask == sizes and math.prod(sizes) != sum(sizes)

    @property
    def channels_first(self) -> bool | None:
        game = type(self.env.unwrapped)
        is_stock = game.__module__.startswith("jumanji.")
        return getattr(self.env, "channels_first", game.__name__ in _PLANES if is_stock else None)

    def reset_env(self, key: Array, params: None) -> tuple[Any, Adapted]:
        # Jumanji keeps raw keys in its states, and some envs compute with them.
        inner, timestep = self.env.reset(jax.random.key_data(key))
        return _observe(timestep.observation), Adapted.first(inner)

    def step_env(self, key: Array, state: Adapted, action: Array, params: None) -> Any:
        if self.is_joint:
            action = jnp.stack(jnp.unravel_index(action, np.ravel(self.counts).tolist()))
        inner, timestep = self.env.step(
            state.inner, jnp.asarray(action, self.env.action_spec.dtype)
        )
        terminated = timestep.last() & (timestep.discount == 0).all()
        state = Adapted(inner, state.time + 1, timestep.last() & ~terminated)
        extras = (timestep.extras or {}).items()
        info = {name: jnp.float32(x) for name, x in extras if getattr(x, "shape", None) == ()}
        obs, reward = _observe(timestep.observation), timestep.reward.sum()
        return obs, state, reward, terminated, info | {TRACKED: info}

    def action_space(self, params: None) -> Any:
        spec = self.env.action_spec
        if self.counts is None:
            return spaces.Box(spec.minimum, spec.maximum, spec.shape, spec.dtype)
        if self.is_joint or not self.counts.ndim:
            return spaces.Discrete(int(self.counts.prod()))
        return gymnasium.spaces.MultiDiscrete(self.counts)

    def draw(self, state: Adapted, params: None) -> np.ndarray:
        parts = vars(self.env.unwrapped).values()
        viewer: Any = copy.copy(next(x for x in parts if isinstance(x, jumanji.viewer.Viewer)))
        viewer._display, viewer.figure_size = viewer._display_rgb_array, (5, 5)
        try:
            return np.array(viewer.render(jax.tree.map(jnp.asarray, state.inner)))[..., :3]
        finally:
            viewer.close()


def names() -> list[str]:
    return sorted(jumanji.registered_environments())


def construct(name: str, changes: dict[str, Any]) -> tuple[FromJumanji, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    name = match_name(name, names(), "Jumanji environment")
    parameters = inspect.signature(type(_load(name))).parameters.values()
    known = {p.name: p.default for p in parameters}
    taken = {k: convert_like(known[k], x, k) for k, x in changes.items() if k in known}
    source = FromJumanji(_load(name, **taken), f"jumanji/{name}")
    source.keywords = {k: x for k, x in known.items() if isinstance(x, int | float)} | taken
    return source, taken


def from_object(env: Any) -> FromJumanji:
    """Return the source for a user's env, with all its wrappers but those that batch and reset."""
    check_spares(env, _SPARE, batching=(VmapWrapper,))
    env = without(env, lambda layer: type(layer) in _SPARE)
    return FromJumanji(env, f"jumanji/{type(env.unwrapped).__name__}")


_load = functools.cache(jumanji.make)


def _observe(observation: Any) -> Any:
    obs = _as_dicts(observation)
    has_mask = isinstance(obs, dict) and "action_mask" in obs
    return obs | {"action_mask": obs["action_mask"].ravel()} if has_mask else obs


def _as_dicts(node: Any) -> Any:
    if hasattr(node, "_asdict") or dataclasses.is_dataclass(node):
        node = node._asdict() if hasattr(node, "_asdict") else vars(node)
    return (
        {k: _as_dicts(x) for k, x in node.items()} if isinstance(node, dict) else jnp.asarray(node)
    )
