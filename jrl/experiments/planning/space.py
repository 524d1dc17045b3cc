"""A search space as users give it, cleaned and checked."""

import itertools
import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.fields import Role, clean, plain_type
from jrl.core.frozen import field_types, fields_with
from jrl.core.inputs import as_float, as_int, as_switch, is_many, match_name
from jrl.envs import Env
from jrl.experiments.planning.changes import changed_algorithm, configs_of, own_settings
from jrl.experiments.planning.labels import distinct, label_each

MAX_CHOICES = 1_000
# A space with more corners than this is checked at some of them.
_CORNERS = 512
# An algorithm's own space reaches so many times above and below each of its settings.
_REACH = 4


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
    """Return the space under the names of `own_settings`. None is the algorithm's own."""
    space = usual_space(algo) if space is None else space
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
            for end in read[name].ends:
                clean(end, hints[name], name)
        else:
            read[name] = _choices(name, getattr(given, "choices", given), hints[name])
    return read


def usual_space(algo: Algorithm[Any]) -> dict[str, Any]:
    """Return a range around each learning rate and `tunable` field that is switched on."""
    hints, space = field_types(type(algo)), {}
    for name in (*fields_with(Role.LEARNING_RATE, type(algo)), *algo.tunable):
        if name not in hints or not (value := getattr(algo, name)):
            continue
        if _allows(hints[name], _REACH * max(value, 1)):
            space[name] = {"low": value / _REACH, "high": value * _REACH, "log": True}
        elif value < 1:
            # For a share, it is the odds that move.
            low, high = (x * value / (x * value + 1 - value) for x in (1 / _REACH, _REACH))
            space[name] = {"low": low, "high": high, "log": value < 0.5}
    if not space:
        raise ValueError(f"{type(algo).__name__} has no settings of its own to search. Pass space.")
    return space


def fault_at(point: dict[str, Any], algo: Algorithm[Any], env: Env) -> str | None:
    """Return why these settings do not go together, if they do not."""
    try:
        changed_algorithm(algo, env, point).check_spec(env.spec)
    except ValueError as error:
        return f"The space holds {point}, where {error}"
    return None


def corners(space: Space) -> list[dict[str, Any]]:
    """Return its corners, or some of very many. The first has the largest of each setting."""

    def size(value: Any) -> float:
        return math.prod(map(float, np.ravel(value))) if np.asarray(value).dtype.kind in "if" else 0

    ends = [sorted(each.ends, key=size, reverse=True) for each in space.values()]
    rows: Any = itertools.product(*ends)
    if math.prod(map(len, ends)) > _CORNERS:
        generator = random.Random(0)
        rows = [next(rows), *(map(generator.choice, ends) for _ in range(_CORNERS))]
    return [dict(zip(space, row, strict=True)) for row in rows]


def params_of(algo: Algorithm[Any], env: Env, space: Space) -> dict[str, Any]:
    """Return the algorithm's own settings as a trial's params. They may lie outside the space."""

    def param(each: Range | Choices, value: Any) -> Any:
        if isinstance(each, Range):
            return value
        same = (x for x, end in zip(each.labels, each.ends, strict=True) if end == value)
        return next(same, *label_each([value]))

    own = own_settings(algo, env)
    return {name: param(each, own[name]) for name, each in space.items()}


def _allows(hint: Any, value: float) -> bool:
    try:
        clean(value, hint, "")
    except ValueError:
        return False
    return True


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
    if not is_many(given):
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
