"""Gymnasium's envs by name, and any function that makes a Gymnasium or PettingZoo env."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from jrl.core.inputs import as_bool, as_int, match_name, unknown_name
from jrl.envs.mailbox import HostSource
from jrl.envs.params import convert_like
from jrl.hosted.pool import unit_of
from jrl.hosted.units import Outcome, blank, each_leaf, is_number
from jrl.masks import action_mask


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
        found = inspected(factory())
    return Registered(factory, f"gymnasium/{spec.id}", found, known | taken), taken


def from_function(factory: Callable[[], Any], env: Any, cooperative: Any) -> HostSource:
    """Return the source of a function, given one `env` that it made. That env is then closed."""
    inner = getattr(env, "unwrapped", env)
    spec_id, label = getattr(getattr(env, "spec", None), "id", None), getattr(inner, "metadata", {})
    name = f"gymnasium/{spec_id}" if spec_id else label.get("name", type(inner).__name__)
    found = inspected(env)
    if cooperative is not None and not found["groups"]:
        raise ValueError(f"cooperative is for teams, but {name} has one agent.")
    keywords = {"cooperative": as_bool(cooperative or False, "cooperative")}
    return HostSource(factory, name, found, keywords if found["groups"] else {})


def inspected(env: Any) -> dict[str, Any]:
    """Return what one reset and one step show of a host env, and close it."""
    with contextlib.closing(unit_of(env)) as unit:
        (obs,), flag = unit.reset([0])[:1], np.zeros((), bool)
        seen, action, zero = (
            blank(unit.observation_space),
            blank(unit.action_space),
            np.zeros((), np.float32),
        )
        reward: Any = zero
        if sizes := unit.groups:
            seen["agents"], action = _for_each(seen["agents"], sizes), _for_each(action, sizes)
            seen["alive"], reward = (
                _for_each(dict.fromkeys(sizes, x), sizes) for x in (flag, zero)
            )
        unit.send([_allowed(action, obs, unit.action_space, sizes)] * unit.size)
        info = {
            name: zero
            for name, x in unit.receive()[0].info.items()
            if is_number(x) and isinstance(name, str)
        }
        return {
            "like": Outcome(seen, reward, flag, flag, seen, info),
            "spaces": (unit.observation_space, unit.action_space),
            "groups": sizes,
            "numbers": sorted(unit.settings()),
        }


def _for_each(by_group: dict[str, Any], sizes: dict[str, int]) -> dict[str, Any]:
    return {
        g: each_leaf(lambda x, n=n: np.repeat(x[None], n, axis=0), by_group[g])
        for g, n in sizes.items()
    }


def _allowed(action: Any, obs: Any, space: Any, groups: Any) -> Any:
    """Return `action` within its bounds, and for a `Discrete` the first that the mask allows."""
    if groups:
        return {g: _allowed(action[g], obs["agents"][g], space[g], None) for g in groups}
    if isinstance(space, gymnasium.spaces.Box):
        return np.clip(action, space.low, space.high)
    is_masked = isinstance(space, gymnasium.spaces.Discrete) and action_mask(obs) is not None
    return action + np.argmax(action_mask(obs), axis=-1) if is_masked else action


@contextlib.contextmanager
def _named_extras() -> Any:
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        raise ValueError(f"{error} Or use: pip install 'jrl-jax[gymnasium]'") from None
