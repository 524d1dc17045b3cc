"""Activations by name."""

from collections.abc import Callable
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import match_name
from jrl.kernel.formulas import ACTIVATIONS

_NAMES = (
    "celu", "elu", "gelu", "hard_sigmoid", "hard_swish", "hard_tanh", "identity", "leaky_relu",
    "log_sigmoid", "log_softmax", "mish", "relu", "relu6", "selu", "sigmoid", "silu", "soft_sign",
    "softmax", "softplus", "swish",
)  # fmt: skip
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "linear": jax.nn.identity,
    "tanh": jnp.tanh,
    **{name: getattr(jax.nn, name) for name in _NAMES},
}


def _clean(value: Any, field: str) -> Any:
    if value is None or callable(value):
        return value or "linear"
    # PyTorch spells "leaky_relu" as "LeakyReLU".
    joined = {name.replace("_", ""): name for name in _ACTIVATIONS}
    return joined.get(str(value).lower()) or match_name(value, _ACTIVATIONS, field)


Activation = Annotated[Any, _clean]


def activate(activation: Activation, x: Array) -> Array:
    """Apply an activation given as a cleaned name or a function."""
    return activation(x) if callable(activation) else _ACTIVATIONS[activation](x)


def ending_in(activation: Activation, layer: Callable[[str], Array]) -> Array:
    """Return the activation of `layer("linear")`. A layer applies those that it knows itself."""
    if isinstance(activation, str) and activation in ACTIVATIONS:
        return layer(activation)
    return activate(activation, layer("linear"))
