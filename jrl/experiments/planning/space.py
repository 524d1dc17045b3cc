"""A search space as users give it, cleaned and checked."""

import itertools
import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.fields import clean, plain_type
from jrl.core.frozen import field_types
from jrl.core.inputs import as_float, as_int, as_switch, match_name
from jrl.envs import Env
from jrl.experiments.planning.changes import changed_algorithm, configs_of
from jrl.experiments.planning.labels import distinct, label_each

MAX_CHOICES = 1_000
# A space with more corners than this is checked at some of them.
_CORNERS = 512


class Range(NamedTuple):
    """Whole numbers if `low` is an int, and else floats."""

    low: Any
    high: Any
    log: bool
    step: Any

    @property
    def ends(self) -> list[Any]:
        return [self.low, self.high]


class Choices(NamedTuple):
    """Values, each with a label."""

    ends: list[Any]
    labels: list[Any]


Space = dict[str, Range | Choices]


def read_space(space: Any, algo: Algorithm[Any], env: Env) -> Space:
    """Return the space under the names of `own_settings`, once its corners prove valid."""
    if not isinstance(space, Mapping) or not space:
        example = '{"gamma": {"low": 0.9, "high": 0.999}, "batch_size": [64, 128]}'
        raise ValueError(f"space must be like {example}, not {space!r}.")
    hints, read = field_types(type(algo)), Space()
    for outer, config in configs_of(algo, env).items():
        hints |= {f"{outer}.{name}": hint for name, hint in field_types(type(config)).items()}
    for typed, given in space.items():
        if (name := match_name(typed, hints, "setting to search")) in read:
            raise ValueError(f"space names {name} twice.")
        if _is_range(given):
            read[name] = _range(name, given, plain_type(hints[name]))
        else:
            read[name] = _choices(name, getattr(given, "choices", given), hints[name])
    for corner in _corners(read):
        try:
            changed_algorithm(algo, env, corner).check_spec(env.spec)
        except ValueError as error:
            raise ValueError(f"The space holds {corner}, where {error}") from error
    return read


def largest(space: Space) -> dict[str, Any]:
    """Return the top of each range, and the largest of each list of numbers or sizes."""

    def size(value: Any) -> float:
        return math.prod(map(float, np.ravel(value))) if np.asarray(value).dtype.kind in "if" else 0

    return {name: max(each.ends, key=size) for name, each in space.items()}


def _is_range(given: Any) -> bool:
    if isinstance(given, Mapping):
        return bool({str(key).lower() for key in given} & {"low", "high", "min", "max", "log"})
    return hasattr(given, "low")


def _range(name: str, given: Any, kind: Any) -> Range:
    if not isinstance(given, Mapping):
        given = {field: getattr(given, field) for field in Range._fields}
    for key in {str(key).lower() for key in given} & {"min", "max"}:
        raise ValueError(f"The range of {name} has {key!r}, but its ends are called low and high.")
    given = {
        match_name(key, Range._fields, f"key in the range of {name}"): given[key] for key in given
    }
    if kind not in (int, float):
        raise ValueError(f"{name} is not a number, so it has no range. Give a list of choices.")
    if not given.keys() >= {"low", "high"}:
        raise ValueError(f"The range of {name} needs both low and high.")
    number = as_int if kind is int else as_float
    low, high = (number(given[end], f"The {end} end of {name}") for end in ("low", "high"))
    step = None if given.get("step") is None else number(given["step"], f"The step of {name}")
    log, step = (
        as_switch(given.get("log", False), "log"),
        None if (kind, step) == (int, 1) else step,
    )
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"The range of {name} must be finite and rise, but is {low} to {high}.")
    if log and (low <= 0 or step is not None):
        raise ValueError(f"With log, the range of {name} must begin above 0 and have no step.")
    if step is not None and not 0 < step <= high - low:
        raise ValueError(f"The step of {name} must be above 0 and within its range, not {step}.")
    return Range(low, high, log, step)


def _choices(name: str, given: Any, hint: Any) -> Choices:
    if isinstance(given, str) or not np.iterable(given):
        raise ValueError(
            f"{name} needs a list of choices or a dict with low and high, not {given!r}."
        )
    values = list(
        itertools.islice(given.values() if isinstance(given, Mapping) else given, MAX_CHOICES + 1)
    )
    if not 0 < len(values) <= MAX_CHOICES:
        raise ValueError(f"{name} needs from 1 to {MAX_CHOICES:,} choices. For more, give a range.")
    values = [clean(value, hint, name) for value in values]
    labels = list(map(str, given)) if isinstance(given, Mapping) else label_each(values)
    return Choices(values, distinct(name, labels))


def _corners(space: Space) -> list[dict[str, Any]]:
    ends = [each.ends for each in space.values()]
    rows: Any = itertools.product(*ends)
    if math.prod(map(len, ends)) > _CORNERS:
        generator = random.Random(0)
        rows = (map(generator.choice, ends) for _ in range(_CORNERS))
    return [dict(zip(space, row, strict=True)) for row in rows]
