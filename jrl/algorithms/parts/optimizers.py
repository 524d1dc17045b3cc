"""Optimizers by name."""

import functools
import inspect
from typing import Annotated, Any

import optax

from jrl.core.inputs import match_name

OPTIMIZERS = (
    "adabelief", "adadelta", "adafactor", "adagrad", "adam", "adamax", "adamw", "amsgrad", "lamb",
    "lion", "nadam", "nadamw", "radam", "rmsprop", "sgd", "yogi",
)  # fmt: skip


def _clean(value: Any, field: str) -> Any:
    if isinstance(value, str):
        return getattr(optax, match_name(value, OPTIMIZERS, field))
    if not callable(value) and not is_built(value):
        raise ValueError(f"{field} must be a name, an optax factory or a transform, not {value!r}.")
    return value


def is_built(optimizer: Any) -> bool:
    """Tell a transform, which brings its own rate, from a factory."""
    return isinstance(optimizer, optax.GradientTransformation)


Optimizer = Annotated[Any, _clean]


def adam_options(optimizer: Any) -> dict[str, Any] | None:
    """Return the arguments that a factory gives `optax.adam`, or None if it is another."""
    if isinstance(optimizer, functools.partial) and not optimizer.args:
        return optimizer.keywords if optimizer.func is optax.adam else None
    return {} if optimizer is optax.adam else None


def takes(optimizer: Any, argument: str) -> bool:
    """Whether `optimizer` is a factory that names this argument."""
    return callable(optimizer) and argument in inspect.signature(optimizer).parameters


def check_factory(factory: Any, options: dict[str, Any]) -> None:
    """Refuse a factory that cannot take a learning rate, and these `options`."""
    try:
        inspect.signature(factory).bind(1.0, **options)
    except TypeError as error:
        call = ", ".join(["learning_rate", *(f"{name}=..." for name in options)])
        raise ValueError(
            f"optimizer cannot be called as optimizer({call}): {error}. "
            "Pass a factory that can, such as optax.adamw."
        ) from None
