"""MuJoCo Playground's control suite."""

import copy
import dataclasses
import functools
from types import MethodType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax.envs.wrappers import training
from gymnax.environments import spaces
from jax import Array
from mujoco import mjx
from mujoco_playground import dm_control_suite, wrapper

from jrl.core.compile_keys import fingerprint
from jrl.core.inputs import match_name
from jrl.envs.adapters.adapted import Adapted, Adapter, Limit, in_float32
from jrl.envs.env import TRACKED
from jrl.envs.foreign import Foreign
from jrl.envs.layers import check_spares, joined, layers, without
from jrl.envs.params import convert_like

_SPARE = wrapper.BraxAutoResetWrapper, training.AutoResetWrapper, training.VmapWrapper
_RANDOMIZING = wrapper.BraxDomainRandomizationVmapWrapper, training.DomainRandomizationVmapWrapper


class FromPlayground(Foreign, Adapter):
    """It tracks the sum over an episode of each of the env's metrics, with `_` in place of `/`."""

    limit: int | None = None

    @property
    def default_params(self) -> Limit:
        return Limit(self.limit or self.env.unwrapped._config.episode_length)

    def literally(self) -> "FromPlayground":
        """Playground's wrapper for training hands out the bare env as what it wraps."""
        if self.limit is None:
            return self
        source = FromPlayground(self.env.unwrapped, self.name)
        source.literal = True
        return source

    @in_float32
    def reset_env(self, key: Array, params: Limit) -> tuple[Any, Adapted]:
        inner = self.env.reset(key)
        return inner.obs, Adapted.first(inner, jax.tree.map(jnp.zeros_like, _metrics(inner)))

    @in_float32
    def step_env(self, key: Array, state: Adapted, action: Array, params: Limit) -> Any:
        # The envs write into the dicts of the state that they are given.
        inner = self.env.step(jax.tree.map(lambda x: x, state.inner), action)
        time, sums = state.time + 1, jax.tree.map(jnp.add, state.sums, _metrics(inner))
        state = Adapted(inner, time, time >= params.max_steps_in_episode, sums)
        return inner.obs, state, inner.reward, inner.done != 0, _metrics(inner) | {TRACKED: sums}

    def action_space(self, params: Limit) -> Any:
        return spaces.Box(-1.0, 1.0, (self.env.action_size,))

    def draw(self, state: Adapted, params: Limit) -> np.ndarray:
        return self.env.render([state.inner])[0]


def names() -> list[str]:
    return list(dm_control_suite.ALL_ENVS)


def construct(name: str, changes: dict[str, Any]) -> tuple[FromPlayground, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    name = match_name(name, names(), "Playground environment")
    config = dm_control_suite.get_default_config(name)
    known = {key: config[key] for key in ("ctrl_dt", "sim_dt")}
    taken = {k: convert_like(known[k], x, k) for k, x in changes.items() if k in known}
    source = FromPlayground(_load(name, **taken), f"playground/{name}")
    source.keywords = known | taken
    return source, taken


def from_object(env: Any) -> FromPlayground:
    """Return the source for a user's env, with all its wrappers but those that batch and reset."""
    for layer in (layer for layer in layers(env) if isinstance(layer, _RANDOMIZING)):
        raise ValueError(
            f"{type(layer).__name__} holds a fixed batch of models, but jrl batches envs itself. "
            "Leave out randomization_fn, and draw the model's values in a wrapper's reset."
        )
    # Brax's wrapper of episodes works on one env as it does on a batch.
    check_spares(
        without(env, lambda x: type(x) is training.EpisodeWrapper), _SPARE, (training.VmapWrapper,)
    )
    *wrappers, bare = layers(without(env, lambda layer: type(layer) in _SPARE))
    source = FromPlayground(
        joined([*wrappers, _on_jax(bare, env.unwrapped)]), f"playground/{type(bare).__name__}"
    )
    for episodes in (x for x in reversed(wrappers) if isinstance(x, training.EpisodeWrapper)):
        # The limit becomes a param, so that it truncates and can be changed.
        length = min(episodes.episode_length, source.limit or episodes.episode_length)
        source.limit, episodes.episode_length = -(-length // episodes.action_repeat), 2**31 - 1
    return source


def _on_jax(env: Any, original: Any) -> Any:
    """Move `env`, a copy of `original`, to MJX's JAX backend. Warp's states cannot be batched."""
    model = env.mjx_model
    if model.impl == mjx.Impl.JAX:
        return env
    if env._config.get("vision") or not hasattr(env, "_mjx_model"):
        raise ValueError(
            f"{type(env).__name__} needs Warp, but jrl runs MJX's JAX backend. Make it with "
            'config_overrides={"impl": "jax"}, and without vision.'
        )
    stock, fresh = (mjx.put_model(env.mj_model, impl=x) for x in (model.impl.value, "jax"))
    env._mjx_model = _with_edits(fresh, stock, model)
    env._config = copy.deepcopy(env._config)
    if "impl" in env._config:
        env._config.impl = "jax"
    for name, value in vars(env).items():
        if isinstance(value, MethodType) and value.__self__ is original:
            setattr(env, name, MethodType(value.__func__, env))
    return env


def _with_edits(fresh: Any, stock: Any, edited: Any) -> Any:
    """Return `fresh` with the changes that made `edited` from `stock`, in its own types."""
    if not dataclasses.is_dataclass(fresh):
        if fingerprint(stock) == fingerprint(edited):
            return fresh
        is_array = isinstance(fresh, np.ndarray | jax.Array)
        return np.reshape(edited, fresh.shape).astype(fresh.dtype) if is_array else edited
    names = (field.name for field in dataclasses.fields(fresh) if field.name != "_impl")
    fields = {k: _with_edits(*(getattr(x, k) for x in (fresh, stock, edited))) for k in names}
    return dataclasses.replace(fresh, **fields)  # type: ignore[type-var]


@functools.cache
def _load(name: str, **changes: Any) -> Any:
    return dm_control_suite.load(name, config_overrides={"impl": "jax", **changes})


def _metrics(state: Any) -> dict[str, Array]:
    scalars = {name: x for name, x in state.metrics.items() if not jnp.ndim(x)}
    return {name.replace("/", "_"): jnp.float32(x) for name, x in scalars.items()}
