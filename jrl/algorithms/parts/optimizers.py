"""Optimizers by name, and the clipping that comes before them."""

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


def clipping(limit: float | None) -> optax.GradientTransformation:
    """`optax.clip_by_global_norm`, for gradients of any precision and in fewer kernels."""

    def update(grads: Any, _: Any) -> Any:
        wide = jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), grads)
        norm = jax.lax.platform_dependent(wide, cpu=optax.tree.norm, default=_joined_norm)
        scale = jnp.where(norm < limit, 1, limit / norm)
        return jax.tree.map(lambda new, g: (new * scale).astype(g.dtype), wide, grads)

    return optax.identity() if limit is None else optax.stateless(update)


def _joined_norm(tree: Any) -> Any:
    return jnp.linalg.norm(ravel_pytree(tree)[0])


Optimizer = Annotated[Any, _clean]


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
