"""Matrix products in bfloat16, for jrl's networks and for a user's alike."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from jrl.networks.convolution import Conv
from jrl.networks.linear import Linear

# Eight bits cannot tell the values of two actions apart, and these layers are cheap.
_HEADS = ("head", "value", "policy", "output")


def computing_in(dtype: str) -> contextlib.AbstractContextManager[Any]:
    """Return a context in which dense and convolutional layers multiply in `dtype`."""
    return contextlib.nullcontext() if dtype == "float32" else nn.intercept_methods(_in_bfloat16)


def _in_bfloat16(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    layer = context.module
    is_product = (
        isinstance(layer, nn.Dense | nn.Conv | Linear | Conv) and context.method_name == "__call__"
    )
    if not is_product or layer.name in _HEADS:
        return method(*args, **kwargs)
    # A bound layer is a copy that lives for this one call.
    object.__setattr__(layer, "dtype", jnp.bfloat16)
    return method(*args, **kwargs).astype(jnp.float32)
