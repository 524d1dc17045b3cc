"""How much of the next state's value a transition bootstraps from."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.core.fields import clean
from jrl.core.inputs import as_shape
from jrl.settings import Fraction
from jrl.transition import Transition


def discounts(batch: Transition, gamma: ArrayLike, use_proper_time_limits: bool = True) -> Array:
    """Return `gamma`, a scalar or one per row, with zeros where bootstrapping stops."""
    stop = batch.terminated if use_proper_time_limits else batch.done
    if isinstance(gamma, list | tuple) or jnp.ndim(gamma) > 0:
        return jnp.where(stop, 0, as_shape(gamma, stop.shape, jnp.float32, "gamma"))
    return jnp.where(stop, 0, jnp.float32(clean(gamma, Fraction, "gamma")))
