"""What is refused before a run starts, continues or is saved."""

from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core import rehearsal
from jrl.core.frozen import ignored_fields
from jrl.core.inputs import strong_types
from jrl.core.memory import format_bytes, total_bytes, tree_bytes
from jrl.core.programs import holds_tracers
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.envs.with_data import has_data, is_playable
from jrl.regimes import Stepwise
from jrl.spaces import Box, Spec, zeros
from jrl.spaces.definitions import parts
from jrl.spaces.readings import kinds_of, sizes_of
from jrl.tree import by_path

# Each copy of a Python env takes time and memory to make, before anything can be shown.
MAX_COPIES = 1_024


def check_algorithm(algo: Any) -> None:
    """Refuse anything but an instance of an algorithm."""
    if not isinstance(algo, Algorithm):
        raise ValueError(f"algo must be an algorithm such as jrl.DQN(), not {algo!r}.")


def check_fit(algo: Algorithm[Any], env: Env) -> None:
    """Refuse what cannot make one run on `env`, before anything compiles."""
    check_algorithm(algo)
    algo.check_spec(env.spec)
    check_data(algo, env)
    check_opponents(env)
    (regime := algo.regime()).check(env)
    if is_on_host(env) and not (isinstance(regime, Stepwise) or regime.data_use == "alone"):
        raise ValueError(
            f"{env.name} steps in Python, but the rounds of {type(regime).__name__} are compiled "
            "whole. Use an env in JAX, or a regime that subclasses jrl.regimes.Stepwise."
        )
    for name, switch in ignored_fields(algo).items():
        raise ValueError(f"{name} would be ignored, since {switch} is off. Set that too.")
    for path, value in jax.tree.leaves_with_path(algo):
        if np.ndim(value) > 0:
            raise ValueError(
                f"{path[-1].name} has shape {np.shape(value)}, but one run takes one value. "
                "Use jax.vmap for many."
            )


def check_data(algo: Algorithm[Any], env: Env) -> None:
    """Refuse a data set that the algorithm cannot use, or the lack of what it learns from."""
    name, regime = type(algo).__name__, algo.regime()
    if regime.data_use == "alone" and not has_data(env):
        raise ValueError(
            f"{name} learns from a jrl.Dataset. Give one in place of the env, which can be the "
            "eval_env."
        )
    if regime.data_use != "alone" and not is_playable(env):
        raise ValueError(
            f"{name} learns by playing an env. For data alone, use BC, TD3BC, ImplicitQ or CQL."
        )
    if regime.data_use == "never" and has_data(env):
        raise ValueError(
            f"{name} learns only from its own play. Give data to DQN, SAC or their kin."
        )
    if env._logs and algo.needs_rewards and not env._logs.rewarded:
        raise ValueError(
            f"{name} learns from rewards, but the data have no rewards. BC needs none."
        )


def check_opponents(env: Env) -> None:
    """Refuse to play an env that was loaded without its opponents."""
    for lineup in (each for each in (env._rivals or {}).values() if not each.rivals):
        raise ValueError(
            f"The run played {', '.join(lineup.labels)}, and a checkpoint stores no opponents. "
            "Pass opponents= to load, or give another env."
        )


def check_memory(
    algo: Algorithm[Any], env: Env, episodes: int, runs: int = 1, devices: int = 1
) -> None:
    """Refuse `runs` at once whose arrays alone are more than each of their devices holds."""
    held = {name: x // devices for name, x in algo.regime().transitions_held(env).items()}
    held["eval_episodes"] = episodes
    if is_on_host(env):
        del held["eval_episodes"]
        _check_copies(algo.num_envs, env)
    # Before the networks are traced, which takes a moment.
    needs = check_room(env.spec, held)
    key = jax.eval_shape(jax.random.key, 0)
    state = jax.eval_shape(type(algo).init, strong_types(algo), key, env.spec, np.float32(1))
    _check_total(needs | {"the networks' widths": tree_bytes(state)}, runs)


def _check_copies(envs: int, env: Env) -> None:
    if (copies := -(-envs // env.source.terms.size)) > MAX_COPIES:
        raise ValueError(
            f"num_envs={envs:,} needs {copies:,} copies of {env.name}, which steps in Python, but "
            f"the limit is {MAX_COPIES:,}. Lower num_envs, or give a vector env."
        )


def check_room(spec: Spec, transitions: dict[str, int]) -> dict[str, int]:
    """Return the bytes of the `transitions` that each field holds, once they are known to fit."""
    fields = spec.observation, spec.action, spec.reward, spec.observation, Box(0, 1, (2,))
    step = tree_bytes(jax.eval_shape(lambda: zeros(fields)))
    _check_total(needs := {field: count * step for field, count in transitions.items()})
    return needs


def _check_total(needs: dict[str, int], runs: int = 1) -> None:
    total, capacity = runs * sum(needs.values()), total_bytes(jax.local_devices()[0])
    if total > capacity and not rehearsal.is_on():
        who, size = ("One run", "") if runs == 1 else ("The population", "size or ")
        raise ValueError(
            f"{who} needs {format_bytes(total)} of memory, but there is "
            f"{format_bytes(capacity)}. Lower {size}{max(needs, key=needs.__getitem__)}."
        )


def check_same_spaces(trained: Spec, spec: Spec, bounds: bool = True) -> None:
    """Refuse an env that a policy for `trained` cannot play, or whose `bounds` it misjudges."""
    check_same_inputs(sizes_of(trained), kinds_of(trained.observation), spec)
    if bounds:
        _check_same_bounds(trained, spec)


def _check_same_bounds(trained: Spec, spec: Spec) -> None:
    for old, new in zip(parts(trained.action), parts(spec.action), strict=True):
        bounds = jax.tree.leaves(old), jax.tree.leaves(new)
        if holds_tracers(bounds):
            continue
        if not all(map(np.allclose, *bounds)):
            raise ValueError(
                f"The run chooses actions in {old}, but {spec.name} takes {new}, and jrl cannot "
                "know whether to scale or to clip them. Give the env a jrl.wrappers.Wrapper that "
                "declares the run's bounds and does one of the two."
            )


def check_same_inputs(sizes: str, kinds: list[str] | None, spec: Spec) -> None:
    """Refuse `spec` unless it suits networks that were built for such `sizes` and `kinds`."""
    if sizes != sizes_of(spec):
        raise ValueError(f"The run was trained on {sizes}, but {spec.name} has {sizes_of(spec)}.")
    harmless = {("floats", "integers"), ("uint8", "integers"), ("uint8", "pixels")}
    for old, new in zip(kinds or (), kinds_of(spec.observation), strict=False):
        if old != new and (old, new) not in harmless:
            raise ValueError(
                f"The run was trained on observing {old}, but {spec.name} gives {new}. Declare its "
                "observations as they were, or convert them with jrl.wrappers.map_observation."
            )


def check_parts(held: dict[str, Any], needed: dict[str, Any]) -> None:
    """Refuse a run whose algorithm or env was replaced by one that its arrays do not fit."""
    for part in (part for part in held if held[part] is not None):
        has, needs = (_outline(part, each[part]) for each in (held, needed))
        for path in (path for path in has | needs if has.get(path) != needs.get(path)):
            way_out = (
                "Drop the buffer with run.replace(replay=None)."
                if part == "replay"
                else "num_envs, the networks and the kind of optimizer cannot change during a run."
            )
            raise ValueError(
                f"The run holds {path} as {has.get(path, 'nothing')}, but its settings need "
                f"{needs.get(path, 'nothing')}. {way_out}"
            )


def _outline(part: str, tree: Any) -> dict[str, Any]:
    leaves = by_path({part: tree})
    outline = {path: f"{x.dtype}{list(x.shape)}" for path, x in leaves.items()}
    return outline | ({"replay/window": tree.window} if hasattr(tree, "window") else {})
