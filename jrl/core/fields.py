"""Cleaning a value by its annotation: `Annotated[float, Rule(...)]`, `Literal`, tuples, None."""

import dataclasses
import enum
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal

import jax
import numpy as np

from jrl.core.inputs import as_bool, as_float, as_int, is_many, match_name


@dataclasses.dataclass(frozen=True)
class Rule:
    """A condition on a number, and the words for it in an error."""

    holds: Callable[[Any], Any]
    text: str


@dataclasses.dataclass(frozen=True)
class Fixed:
    """The constant that takes the place of an inherited field."""

    value: Any


class Role(enum.Enum):
    """What a field is for, as a mark in its annotation."""

    ENCODER = "encoder"
    LEARNING_RATE = "learning_rate"
    # A pytree of other traced settings, whose floats are leaves too.
    TRACED = "traced"


def clean(value: Any, hint: Any, name: str) -> Any:
    """Convert `value` to the type `hint`, and apply the rules and converters that annotate it."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        value = clean(value, args[0], name)
        for extra in (extra for extra in args[1:] if not isinstance(extra, Role)):
            value = _check(value, extra, name) if isinstance(extra, Rule) else extra(value, name)
        return value
    if (inner := _without_none(hint)) is not hint:
        is_none = value is None or (isinstance(value, str) and value.lower() == "none")
        return None if is_none else clean(value, inner, name)
    if origin is Literal:
        return match_name(value, args, name)
    if tuple in (hint, origin):
        if not is_many(value):
            raise ValueError(f"{name} must be a list or tuple, not {value!r}.")
        items = tuple(value)
        hints = args if args and args[-1] is not ... else (args or [Any])[:1] * len(items)
        if len(items) != len(hints):
            raise ValueError(f"{name} must have {len(hints)} items, not {value!r}.")
        return tuple(clean(item, each, name) for item, each in zip(items, hints, strict=True))
    converters: dict[Any, Callable[..., Any]] = {float: as_float, int: as_int, bool: as_bool}
    return converters[hint](value, name) if hint in converters else value


def plain_type(hint: Any) -> Any:
    """Return `hint` without its rules and without `| None`."""
    if typing.get_origin(hint) is Annotated:
        return plain_type(typing.get_args(hint)[0])
    inner = _without_none(hint)
    return hint if inner is hint else plain_type(inner)


def role_of(hint: Any) -> Role | None:
    """Return the role that a field's annotation gives it."""
    marks = getattr(_without_none(hint), "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, Role)), None)


def known(condition: Any) -> bool:
    """Whether `condition` holds anywhere. A traced one cannot be known, and gives False."""
    return not isinstance(condition, jax.core.Tracer) and bool(np.any(condition))


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        options = [option for option in typing.get_args(hint) if option is not type(None)]
        if len(options) == 1:
            return options[0]
    return hint


def _check(value: Any, rule: Rule, name: str) -> Any:
    if not isinstance(value, jax.core.Tracer) and not np.all(rule.holds(value)):
        raise ValueError(f"{name} must be {rule.text}, not {value}.")
    return value
