"""A grid and a list of seeds as users give them, cleaned and within the limit."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.compile_keys import signature
from jrl.core.inputs import as_float, as_int, is_many, match_name, strong_types
from jrl.envs import Env
from jrl.envs.registry import float_params, may_take_more
from jrl.experiments.planning.changes import ENV, is_traced_float, of_env, settings_of
from jrl.experiments.planning.labels import distinct

MAX_RUNS = 1_000_000


class Axis(NamedTuple):
    """The values of one setting.

    Attributes:
        names: The user's labels for them, if any.
        traced: They are clean floats that one compiled program takes as an argument.
    """

    values: list[Any]
    names: list[str] | None
    traced: bool


def read_axes(algo: Algorithm[Any], env: Env, grid: Any, seeds: int) -> dict[str, Axis]:
    """Return the axes under the names of `settings_of`."""
    if not isinstance(grid, Mapping):
        raise ValueError(
            f'grid must be like {{"learning_rate": [3e-4, 1e-3]}} or a list of dicts, not {grid!r}.'
        )
    given = dict(zip(read_names(algo, env, grid, "grid axis"), grid.values(), strict=True))
    values = {name: _values(name, each) for name, each in given.items()}
    if (runs := seeds * math.prod(map(len, values.values()))) > MAX_RUNS:
        raise ValueError(f"The grid asks for {runs:,} runs, but the limit is {MAX_RUNS:,}.")
    axes = {}
    for name, each in given.items():
        floats = _traced_floats(algo, env, name, values[name])
        names = distinct(name, list(map(str, each))) if isinstance(each, Mapping) else None
        axes[name] = Axis(floats or values[name], names, bool(floats))
    return axes


def read_names(algo: Algorithm[Any], env: Env, typed: Collection[Any], kind: str) -> list[str]:
    """Return the names of the settings to vary, as `settings_of` spells them."""
    known = list(settings_of(algo, env)) if typed else []
    if may_take_more(env):
        lower = {name.lower() for name in known}
        known += [k for k in typed if str(k).startswith(ENV) and k.lower() not in lower]
    names = [match_name(name, known, kind) for name in typed]
    if len(set(names)) < len(names):
        raise ValueError(f"{list(typed)} names a {kind} twice.")
    for name in set(names) & {"seed", "step", "transitions"}:
        raise ValueError(f"The results have their own {name!r}. Rename that field to vary it.")
    return names


def read_seeds(seeds: Any, name: str = "seeds") -> list[int]:
    """Return the seeds, from a count or from any iterable of them."""
    if not is_many(seeds):
        seeds = range(as_int(seeds, name, minimum=1, limit=MAX_RUNS))
    listed = [as_int(seed, "A seed", minimum=0) for seed in _listed(name, seeds)]
    if not listed:
        raise ValueError(f"{name} is empty. Give a count, or a list of whole numbers.")
    if max(listed) >= 2**32:
        raise ValueError(f"A seed must be below 2**32, not {max(listed)}.")
    for seed in (seed for seed, count in Counter(listed).items() if count > 1):
        raise ValueError(f"{name} holds {seed} more than once. Each seed is one run.")
    return listed


def _values(name: str, values: Any) -> list[Any]:
    if not is_many(values):
        raise ValueError(f"The grid axis {name} must be a list of values, not {values!r}.")
    items = values.values() if isinstance(values, Mapping) else values
    if not (listed := _listed(f"The grid axis {name}", items)):
        raise ValueError(f"The grid axis {name} is empty. Give it values, or leave it out.")
    return listed


def _listed(what: str, values: Any) -> list[Any]:
    values = np.asarray(values) if isinstance(values, jax.Array) else values
    if len(listed := list(itertools.islice(values, MAX_RUNS + 1))) > MAX_RUNS:
        raise ValueError(f"{what} asks for too many runs: the limit is {MAX_RUNS:,}.")
    return listed


def _traced_floats(algo: Algorithm[Any], env: Env, name: str, values: list[Any]) -> list[float]:
    """Return `values` as floats if the compiled program takes them as arguments, or else none."""
    param = next(iter(of_env(algo, {name: None})), None)
    is_float = is_traced_float(algo, name) if param is None else param in float_params(env)
    if not is_float or any(x is None or np.ndim(x) or str(x).lower() == "none" for x in values):
        return []
    floats = [as_float(value, name) for value in values]
    if param is None:
        return floats
    ends = (env.replace(**{param: end(floats)}) for end in (min, max))
    return floats if len({signature(strong_types(end)) for end in ends}) == 1 else []
