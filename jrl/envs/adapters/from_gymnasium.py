"""Gymnasium's envs by name, and any function that makes a Gymnasium or PettingZoo env."""

import contextlib
import functools
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium

from jrl.core.inputs import as_int, match_name, unknown_name
from jrl.envs.mailbox import HostSource
from jrl.envs.params import convert_like
from jrl.hosted.inspecting import inspected
from jrl.hosted.layers import layers_of


class Registered(HostSource):
    def drawing_factory(self) -> Callable[[], Any]:
        return functools.partial(self.factory, render_mode="rgb_array")


def names() -> list[str]:
    return list(gymnasium.registry)


def construct(name: str, changes: dict[str, Any]) -> tuple[HostSource, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    if name.upper().startswith("ALE/"):
        raise ValueError(
            f"For {name} with the standard preprocessing, use atari/{name[4:].partition('-')[0]}."
        )
    if name not in names() and importlib.util.find_spec("gymnasium_robotics"):
        importlib.import_module("gymnasium_robotics")  # That registers its goal envs.
    spec = gymnasium.spec(match_name(name, names(), "Gymnasium environment"))
    with _named_extras():
        creator: Any = spec.entry_point
        creator = (
            gymnasium.envs.registration.load_env_creator(creator)
            if isinstance(creator, str)
            else creator
        )
    parameters = inspect.signature(creator).parameters.values()
    known = {p.name: p.default for p in parameters if p.default is not p.empty} | spec.kwargs
    known = {k: x for k, x in known.items() if k != "render_mode"}
    known["max_episode_steps"] = spec.max_episode_steps
    is_open = any(p.kind is p.VAR_KEYWORD for p in parameters)
    for key in () if is_open else changes.keys() - {*known, *(p.name for p in parameters)}:
        raise unknown_name(key, known, f"{spec.id} argument")
    taken = {key: convert_like(known.get(key), value, key) for key, value in changes.items()}
    if "max_episode_steps" in taken:
        taken["max_episode_steps"] = as_int(
            taken["max_episode_steps"], "max_episode_steps", minimum=1
        )
    # With the spec and not its name, a worker can make an env that was registered in a notebook.
    factory = functools.partial(gymnasium.make, spec, **taken)
    with _named_extras():
        sample = factory()
        order, found = _channels_first(sample), inspected(factory, sample)
    return Registered(factory, f"gymnasium/{spec.id}", found, known | taken, order), taken


def from_function(factory: Callable[[], Any], env: Any, cooperative: bool) -> HostSource:
    """Return the source of a function, given one `env` that it made. That env is then closed."""
    inner = getattr(env, "unwrapped", env)
    spec_id, label = getattr(getattr(env, "spec", None), "id", None), getattr(inner, "metadata", {})
    name = f"gymnasium/{spec_id}" if spec_id else label.get("name", type(inner).__name__)
    order, found = _channels_first(env), inspected(factory, env)
    keywords = {"cooperative": cooperative} if found.groups else {}
    return HostSource(factory, name, found, keywords, order)


def _channels_first(env: Any) -> Any:
    """Return what the env says of its pictures, unless a wrapper has moved their axes since."""
    layers, shape = layers_of(env), _shape_of(env)
    for layer in layers:
        inner = _shape_of(layer)
        if len(inner) != len(shape) or (inner != shape and sorted(inner) == sorted(shape)):
            return None
        if hasattr(layer, "channels_first"):
            return layer.channels_first
    # A vector env leaves it to its members.
    for member in getattr(layers[-1], "env_fns", [])[:1] if len(shape) not in (1, 2) else ():
        with contextlib.closing(member()) as one:
            return _channels_first(one)
    return None


def _shape_of(env: Any) -> tuple[int, ...]:
    """Return the shape of one env's observations, which is empty unless they are one array."""
    name = "single_" * isinstance(env, gymnasium.vector.VectorEnv) + "observation_space"
    return getattr(getattr(env, name, None), "shape", None) or ()


@contextlib.contextmanager
def _named_extras() -> Any:
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        raise ValueError(f"{error} Or use: pip install 'jrl-jax[gymnasium]'") from None
