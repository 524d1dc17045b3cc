"""The types of an algorithm's fields, which clean and check what a user gives."""

import dataclasses
from typing import Annotated, Any, TypeVar

import numpy as np

from jrl.core.fields import Fixed, Role, Rule

__all__ = [
    "REQUIRED",
    "Count",
    "Finite",
    "Fraction",
    "LearningRate",
    "NonNegative",
    "Positive",
    "Rate",
    "Size",
    "fixed",
    "setting",
]

T = TypeVar("T")

Finite = Annotated[float, Rule(np.isfinite, "finite")]
Positive = Annotated[float, Rule(lambda x: (x > 0) & (x < np.inf), "above 0 and finite")]
NonNegative = Annotated[float, Rule(lambda x: (x >= 0) & (x < np.inf), "0 or more, and finite")]
Fraction = Annotated[float, Rule(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")]
Chance = Annotated[float, Rule(lambda x: (x >= 0) & (x < 1), "0 or more, and below 1")]
Rate = Annotated[float, Rule(lambda x: (x > 0) & (x <= 1), "above 0 and at most 1")]
Limit = Annotated[float, Rule(lambda x: x > 0, "above 0")]
Size = Annotated[int, Rule(lambda n: 1 <= n < 2**31, "at least 1 and below 2**31")]
Plural = Annotated[int, Rule(lambda n: 2 <= n < 2**31, "at least 2 and below 2**31")]
Count = Annotated[int, Rule(lambda n: 0 <= n < 2**31, "at least 0 and below 2**31")]
LearningRate = Annotated[Positive, Role.LEARNING_RATE]


class _Required:
    """In place of a `setting`'s default, for a field that the caller must give."""


REQUIRED: Any = _Required()


def setting(default: T, help: str, needs: str | None = None) -> T:
    """Declare a field with the text that `--help` and the docs show for it.

    `needs` names a field that switches it on. Training refuses a value that would be ignored.
    """
    given: Any = dataclasses.MISSING if default is REQUIRED else default
    return dataclasses.field(default=given, metadata={"help": help, "needs": needs})


def fixed(*values: Any) -> Any:
    """Make inherited fields constants, which a subclass does not offer: `twin = fixed(True)`."""
    return Fixed(values[0]) if len(values) == 1 else map(Fixed, values)
