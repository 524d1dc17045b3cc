"""A field that has the name of a method, as DQN's `distribution` has."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple


@dataclasses.dataclass(init=False, eq=False, repr=False)
class CallableValue:
    """Compares, tests and prints as the field's `value`. Called, it is the method."""

    value: Any

    def __init__(self, value: Any, method: Callable[..., Any]) -> None:
        # The method is no field, so that it is no part of the settings' identity.
        self.value, self.method = value, method

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.method(*args, **options)

    def __eq__(self, other: object) -> bool:
        return bool(self.value == as_value(other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    def __str__(self) -> str:
        return str(self.value)


class Namesake(NamedTuple):
    """The descriptor that gives both. The plain value stays in the instance's `vars`."""

    name: str
    default: Any
    method: Any

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self.default
        return CallableValue(
            vars(instance).get(self.name, self.default), self.method.__get__(instance)
        )

    def __set__(self, instance: Any, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {self.name!r}")


def as_value(value: Any) -> Any:
    """Return the plain value of what was read from a field."""
    return value.value if isinstance(value, CallableValue) else value
