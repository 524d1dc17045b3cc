"""How precisely layers multiply, in jrl's networks and in a user's alike."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from jrl.networks.convolution import Conv
from jrl.networks.linear import HEADS, Linear


def computing_in(dtype: str) -> contextlib.AbstractContextManager[Any]:
    """Return a context in which hidden layers multiply in `dtype`, and heads in full float32."""
    return nn.intercept_methods(partial(_call, dtype))


def _call(dtype: str, method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    # A bound layer is a copy that lives for this one call, so it may be changed.
    layer = context.module
    if context.method_name == "__call__" and isinstance(layer, nn.Dense | nn.Conv | Linear | Conv):
        if layer.name not in HEADS and dtype != "float32":
            object.__setattr__(layer, "dtype", jnp.dtype(dtype))
            return method(*args, **kwargs).astype(jnp.float32)
        if layer.name in HEADS and isinstance(layer, nn.Dense | nn.Conv) and not layer.precision:
            object.__setattr__(layer, "precision", "highest")
    return method(*args, **kwargs)
