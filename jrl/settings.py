"""Frozen, keyword-only dataclasses that clean and check their fields from the annotations."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import jax
import numpy as np

from jrl.inputs import as_bool, as_float, as_int, match_name, unknown_name
from jrl.static import fingerprint

__all__ = ["Count", "Fraction", "NonNegative", "Positive", "Rate", "Size", "setting"]

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Rule:
    """A condition on a number, and the words for it in an error."""

    holds: Callable[[Any], Any]
    text: str


Finite = Annotated[float, Rule(np.isfinite, "finite")]
Positive = Annotated[float, Rule(lambda x: (x > 0) & (x < np.inf), "above 0 and finite")]
NonNegative = Annotated[float, Rule(lambda x: (x >= 0) & (x < np.inf), "0 or more, and finite")]
Fraction = Annotated[float, Rule(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")]
Rate = Annotated[float, Rule(lambda x: (x > 0) & (x <= 1), "above 0 and at most 1")]
Limit = Annotated[float, Rule(lambda x: x > 0, "above 0")]
Size = Annotated[int, Rule(lambda n: 1 <= n < 2**31, "at least 1 and below 2**31")]
Plural = Annotated[int, Rule(lambda n: 2 <= n < 2**31, "at least 2 and below 2**31")]
Count = Annotated[int, Rule(lambda n: 0 <= n < 2**31, "at least 0 and below 2**31")]


REQUIRED: Any = dataclasses.MISSING


def setting(default: T, help: str) -> T:
    """Declare a field with the text that `--help` and the docs show for it."""
    return dataclasses.field(default=default, metadata={"help": help})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Base of algorithms and network configs. A subclass is a frozen, keyword-only dataclass."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        bases = (getattr(base, "__dataclass_fields__", {}) for base in cls.__bases__)
        inherited = {name: field for fields in bases for name, field in fields.items()}
        cls.__doc__ = cls.__doc__ or f"The settings of {cls.__name__}."
        # Without an annotation, a dataclass would ignore a subclass's new default.
        bare = {name: inherited[name].type for name in inherited if name in vars(cls)}
        cls.__annotations__ = bare | inspect.get_annotations(cls)
        dataclasses.dataclass(frozen=True, kw_only=True, init=False, eq=False, repr=False)(cls)
        hints = typing.get_type_hints(cls, include_extras=True)
        for field in dataclasses.fields(cls):
            _complete(field, hints[field.name], inherited.get(field.name))
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\n{_field_help(cls)}"
        cls.__signature__ = _signature(cls)  # type: ignore[attr-defined]

    def __init__(self, **given: Any) -> None:
        hints = field_types(type(self))
        for name in given.keys() - hints.keys():
            raise unknown_name(name, hints, f"{type(self).__name__} field")
        given = {name: clean(value, hints[name], name) for name, value in given.items()}
        values = {field.name: field.default for field in dataclasses.fields(self)}
        values |= given | self._derive(given)
        for name in (name for name, value in values.items() if value is dataclasses.MISSING):
            raise ValueError(f"{type(self).__name__} needs a value for {name}.")
        vars(self).update(values, _given=tuple(given))
        self.validate()

    @classmethod
    def _derive(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return the values that follow from those the caller gave, and override them."""
        return {}

    def validate(self) -> None:
        """Raise `ValueError` where fields contradict one another."""

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy, as if `changes` had been passed to the constructor too.

        After `jrl.load` or inside `jit`, every field counts as having been passed, so none then
        follows from a change: `target_update_interval=500` no longer implies `tau=1`.
        """
        names = vars(self).get("_given", field_types(type(self)))
        return type(self)(**{name: getattr(self, name) for name in names} | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fingerprint(self) == fingerprint(other)

    def __hash__(self) -> int:
        return hash(fingerprint(self))

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if fingerprint(getattr(self, field.name)) != fingerprint(field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _complete(
    field: dataclasses.Field[Any], hint: Any, base: dataclasses.Field[Any] | None
) -> None:
    """Give a field its type and a clean default, with the help and rules of its `base`."""
    field.type = base.type if base and hint is plain_type(base.type) else hint
    if base and not field.metadata:
        field.metadata = base.metadata
    if field.default is not REQUIRED:
        field.default = clean(field.default, field.type, field.name)


def _signature(cls: type[Settings]) -> inspect.Signature:
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    return inspect.Signature(
        [
            parameter(f.name)
            if f.default is dataclasses.MISSING
            else parameter(f.name, default=f.default)
            for f in dataclasses.fields(cls)
        ]
    )


def _field_help(cls: type[Settings]) -> str:
    lines = (f"    {f.name}: {f.metadata.get('help', '')}" for f in dataclasses.fields(cls))
    return "\n".join(["Args:", *lines])


def field_types(cls: type[Settings]) -> dict[str, Any]:
    """Return the annotation of each field of `cls`."""
    return {field.name: field.type for field in dataclasses.fields(cls)}


def plain_type(hint: Any) -> Any:
    """Return `hint` without its rules and without `| None`."""
    if typing.get_origin(hint) is Annotated:
        return plain_type(typing.get_args(hint)[0])
    inner = _without_none(hint)
    return hint if inner is hint else plain_type(inner)


def _without_none(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        options = [option for option in typing.get_args(hint) if option is not type(None)]
        if len(options) == 1:
            return options[0]
    return hint


def clean(value: Any, hint: Any, name: str) -> Any:
    """Convert `value` to the type `hint`, and apply the rules and converters that annotate it."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        value = clean(value, args[0], name)
        for extra in args[1:]:
            value = _check(value, extra, name) if isinstance(extra, Rule) else extra(value, name)
        return value
    if (inner := _without_none(hint)) is not hint:
        is_none = value is None or (isinstance(value, str) and value.lower() == "none")
        return None if is_none else clean(value, inner, name)
    if origin is Literal:
        return match_name(value, args, name)
    if tuple in (hint, origin):
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise ValueError(f"{name} must be a list or tuple, not {value!r}.")
        items = tuple(value)
        hints = args if args and args[-1] is not ... else (args or [Any])[:1] * len(items)
        if len(items) != len(hints):
            raise ValueError(f"{name} must have {len(hints)} items, not {value!r}.")
        return tuple(clean(item, each, name) for item, each in zip(items, hints, strict=True))
    converters: dict[Any, Callable[..., Any]] = {float: as_float, int: as_int, bool: as_bool}
    return converters[hint](value, name) if hint in converters else value


def known(condition: Any) -> bool:
    """Whether `condition` holds anywhere. A traced one cannot be known, and gives False."""
    return not isinstance(condition, jax.core.Tracer) and bool(np.any(condition))


def _check(value: Any, rule: Rule, name: str) -> Any:
    if not isinstance(value, jax.core.Tracer) and not np.all(rule.holds(value)):
        raise ValueError(f"{name} must be {rule.text}, not {value}.")
    return value
