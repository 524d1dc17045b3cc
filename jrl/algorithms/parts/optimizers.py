"""Optimizers by name, and the transform that an algorithm's fields describe."""

import inspect
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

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


def _clipping(limit: float) -> optax.GradientTransformation:
    """`optax.clip_by_global_norm`, for gradients of any precision and in fewer kernels."""

    def update(grads: Any, _: Any) -> Any:
        wide = jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), grads)
        norm = jax.lax.platform_dependent(wide, cpu=optax.tree.norm, default=_joined_norm)
        scale = jnp.where(norm < limit, 1, limit / norm)
        return jax.tree.map(lambda new, g: (new * scale).astype(g.dtype), wide, grads)

    return optax.stateless(update)


def _joined_norm(tree: Any) -> Any:
    return jnp.linalg.norm(ravel_pytree(tree)[0])


Optimizer = Annotated[Any, _clean]


def takes(optimizer: Any, argument: str) -> bool:
    """Whether `optimizer` is a factory that names this argument."""
    return callable(optimizer) and argument in inspect.signature(optimizer).parameters


def check_factory(factory: Any, **options: Any) -> None:
    """Refuse a factory that cannot take a learning rate, and those of `options` that are set."""
    try:
        inspect.signature(factory).bind(1.0, **_set(options))
    except TypeError as error:
        call = ", ".join(["learning_rate", *(f"{name}=..." for name in _set(options))])
        raise ValueError(
            f"optimizer cannot be called as optimizer({call}): {error}. "
            "Pass a factory that can, such as optax.adamw."
        ) from None


def build(
    optimizer: Optimizer, learning_rate: Any, max_grad_norm: Any, **options: Any
) -> optax.GradientTransformation:
    """Return gradient clipping followed by `optimizer`, a factory or a built transform."""
    if not is_built(optimizer):
        optimizer = optimizer(learning_rate, **_set(options))
    clipping = optax.identity() if max_grad_norm is None else _clipping(max_grad_norm)
    return optax.chain(clipping, optimizer)


def _set(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
