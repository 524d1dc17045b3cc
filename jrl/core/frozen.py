"""Frozen, keyword-only dataclasses that clean and check their fields from the annotations."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

from jrl.core.compile_keys import fingerprint
from jrl.core.fields import Fixed, Role, clean, plain_type, role_of
from jrl.core.inputs import unknown_name
from jrl.core.namesakes import Namesake, as_value

T = TypeVar("T", bound="Settings")


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """Base of algorithms and network configs. A subclass is a frozen, keyword-only dataclass."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    # The methods that share their names with fields.
    _namesakes: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        bases = (getattr(base, "__dataclass_fields__", {}) for base in cls.__bases__)
        inherited = {name: field for fields in bases for name, field in fields.items()}
        cls.__doc__ = cls.__doc__ or f"The settings of {cls.__name__}."
        # Without an annotation, a dataclass would ignore a subclass's new default.
        bare = {name: inherited[name].type for name in inherited if name in vars(cls)}
        constants = {name: x.value for name, x in vars(cls).items() if isinstance(x, Fixed)}
        for name, value in constants.items():
            setattr(cls, name, value)
        cls.__annotations__ = (
            bare | inspect.get_annotations(cls) | dict.fromkeys(constants, ClassVar[Any])
        )
        dataclasses.dataclass(frozen=True, kw_only=True, init=False, eq=False, repr=False)(cls)
        hints = typing.get_type_hints(cls, include_extras=True)
        for field in dataclasses.fields(cls):
            _complete(field, hints[field.name], inherited.get(field.name))
        for name, method in cls._namesakes.items():
            setattr(cls, name, Namesake(name, getattr(cls, name), method))
        cls.__doc__ = f"{inspect.cleandoc(cls.__doc__)}\n\n{_field_help(cls)}"
        cls.__signature__ = _signature(cls)  # type: ignore[attr-defined]

    def __init__(self, **given: Any) -> None:
        given = _cleaned(self, given)
        values = _defaults(self) | self._implied(given) | given
        for name in (name for name, value in values.items() if value is dataclasses.MISSING):
            raise ValueError(f"{type(self).__name__} needs a value for {name}.")
        vars(self).update(values, _given=tuple(given))
        self.validate()

    @classmethod
    def _implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Return the defaults that follow from the `given` fields, in place of the class's."""
        return {}

    def validate(self) -> None:
        """Raise `ValueError` where fields contradict one another."""

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy, as if `changes` had been passed to the constructor too."""
        changes, before, given = _cleaned(self, changes), left_out(self), given_fields(self)
        values = {name: vars(self)[name] for name in before if name not in changes}
        kept = {k: x for k, x in values.items() if k in given or _differs(x, before[k])}
        after = _defaults(self) | self._implied(kept | changes)
        # A traced field follows the change only where it still has the value that it was left at.
        traced = {
            name: jnp.where(x == np.float32(before[name]), after[name], x)
            for name, x in values.items()
            if name not in kept and isinstance(x, jax.core.Tracer) and after[name] is not None
        }
        return restore(type(self), traced | kept | changes, given=kept | changes)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fingerprint(self) == fingerprint(other)

    def __hash__(self) -> int:
        return hash(fingerprint(self))

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={vars(self)[field.name]!r}"
            for field in dataclasses.fields(self)
            if fingerprint(vars(self)[field.name]) != fingerprint(field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def field_types(cls: type[Settings]) -> dict[str, Any]:
    """Return the annotation of each field of `cls`."""
    return {field.name: field.type for field in dataclasses.fields(cls)}


def fields_with(role: Role, cls: type[Settings]) -> list[str]:
    """Return the names of the fields of `cls` that have `role`."""
    return [field.name for field in dataclasses.fields(cls) if field.metadata["role"] is role]


def ignored_fields(settings: Settings) -> dict[str, str]:
    """Return the fields that were set while the one that each needs was left out, and so is off."""
    given = given_fields(settings)
    return {
        field.name: switch
        for field in dataclasses.fields(settings)
        if (switch := field.metadata.get("needs")) and switch not in given
        if any(as_value(getattr(settings, switch)) is off for off in (None, False))
        if _differs(vars(settings)[field.name], field.default)
    }


def given_fields(settings: Settings) -> tuple[str, ...]:
    """Return the names of the fields that were passed, rather than left to follow from others."""
    return vars(settings)["_given"]


def restore(cls: type[T], values: dict[str, Any], given: Iterable[str]) -> T:
    """Return `cls(**values)`, as if only the fields named in `given` had been passed."""
    settings = cls(**values)
    vars(settings)["_given"] = tuple(name for name in given if name in values)
    return settings


def left_out(settings: Settings) -> dict[str, Any]:
    """Return the value that each field would have if it were left out."""
    defaults, given = _defaults(settings), given_fields(settings)
    values = {name: vars(settings)[name] for name in defaults}
    chosen = {k: x for k, x in values.items() if k in given or _differs(x, defaults[k])}
    return defaults | settings._implied(chosen)


def _cleaned(settings: Settings, given: dict[str, Any]) -> dict[str, Any]:
    hints = field_types(type(settings))
    for name in given.keys() - hints.keys():
        raise unknown_name(name, hints, f"{type(settings).__name__} field")
    return {name: clean(as_value(value), hints[name], name) for name, value in given.items()}


def _defaults(settings: Settings) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(settings)}


def _differs(value: Any, other: Any) -> bool:
    """Whether two values are known to differ. A float may have been through float32."""
    if value is other or (isinstance(value, jax.core.Tracer) and isinstance(other, float)):
        return False
    if isinstance(other, float) and isinstance(value, float | np.floating | np.ndarray | jax.Array):
        return np.ndim(value) > 0 or float(value) not in (other, float(np.float32(other)))
    return fingerprint(value) != fingerprint(other)


def _complete(
    field: dataclasses.Field[Any], hint: Any, base: dataclasses.Field[Any] | None
) -> None:
    """Give a field its type, role and clean default, with the help and rules of its `base`."""
    field.type = base.type if base and hint is plain_type(base.type) else hint
    if base and not field.metadata:
        field.metadata = base.metadata
    role = role_of(field.type) or field.metadata.get("role")
    field.metadata = MappingProxyType({**field.metadata, "role": role})
    if field.default is not dataclasses.MISSING:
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
