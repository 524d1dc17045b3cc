"""Primitives that ONNX lacks, in terms of others: `formula(*operands, **params)`."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrl.storage.onnx.graph import Unsupported

_Combine = Callable[[Array, Array], Array]
# The greatest `sqrt(-log(1 - x ** 2))` for a float32 below 1.
_TAIL = 4.0


def _log1p(x: Array, **_: Any) -> Array:
    """The quotient undoes the rounding of `1 + x`."""
    near = 1 + x
    return jnp.where((near == 1) | (x == jnp.inf), x, jnp.log(near) * (x / (near - 1)))


def _integer_pow(x: Array, y: int) -> Array:
    power = functools.reduce(jnp.multiply, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _atan2(y: Array, x: Array) -> Array:
    angle = jnp.arctan(y / jnp.where((x == 0) & (y == 0), 1, jnp.abs(x)))
    return jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi) - angle, angle)


@functools.cache
def _erf_inv_series() -> list[float]:
    """Fit `erfinv(x) / x`, which is smooth in `sqrt(-log(1 - x ** 2))`, with that in -1..1."""
    from scipy.special import erfinv

    def ratio(t: Any) -> Any:
        x = np.sqrt(-np.expm1(-(((t + 1) * _TAIL / 2) ** 2)))
        return erfinv(x) / x

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, 16)).tolist()


def _erf_inv(x: Array, **_: Any) -> Array:
    t = jnp.sqrt(jnp.abs(jnp.log((1 - x) * (1 + x)))) * (2 / _TAIL) - 1
    ratio = functools.reduce(lambda total, c: total * t + c, _erf_inv_series()[::-1], 0 * x)
    return x * jnp.where(jnp.abs(x) == 1, jnp.inf, ratio)


def _bitcast(bits: Array, new_dtype: Any) -> Array:
    """Read an integer's bits as a float, which is how JAX draws one."""
    if not (bits.dtype.kind == "u" and bits.dtype.itemsize == new_dtype.itemsize):
        raise Unsupported(f"from {bits.dtype} to {new_dtype}")
    if not jnp.issubdtype(new_dtype, jnp.floating):
        return bits.astype(new_dtype)
    info = jnp.finfo(new_dtype)
    # The sign and the exponent choose a power of two. The lowest exponent has no leading 1.
    exponents = np.arange(2 ** (info.nexp + 1), dtype=bits.dtype)
    powers = (exponents << info.nmant).view(new_dtype).astype(np.float32)
    steps = np.where(powers == 0, np.copysign(np.float32(info.tiny), powers), powers)
    power, step = (jnp.asarray(x)[bits >> info.nmant] for x in (powers, steps))
    fraction = (bits & (2**info.nmant - 1)).astype(jnp.float32) * 2.0**-info.nmant
    return jnp.where(fraction == 0, power, power + step * fraction).astype(new_dtype)


def _shift_signed(x: Array, places: Array) -> Array:
    sign = -(x.astype(f"int{8 * x.dtype.itemsize}") < 0).astype(x.dtype)
    return lax.shift_right_logical(x ^ sign, places) ^ sign


def _accumulate(combine: _Combine, x: Array, axis: int, reverse: bool) -> Array:
    return lax.associative_scan(combine, x, reverse, axis)


def _pool(combine: _Combine, x: Array, **params: Any) -> Array:
    """Along each axis in turn, combine a strided slice for each place in the window."""
    whole = jnp.issubdtype(x.dtype, jnp.integer)
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if whole else (-np.inf, np.inf)
    neutral = np.array(low if combine is lax.max else high if combine is lax.min else 0, x.dtype)
    edges = zip(params["padding"], params["base_dilation"], strict=True)
    config = [(before, after, spread - 1) for (before, after), spread in edges]
    x = lax.pad(x, neutral, config) if np.any(config) else x
    windows = (params[f"window_{name}"] for name in ("dimensions", "strides", "dilation"))
    for axis, (size, stride, gap) in enumerate(zip(*windows, strict=True)):
        span = x.shape[axis] - (size - 1) * gap
        slices = (lax.slice_in_dim(x, i * gap, i * gap + span, stride, axis) for i in range(size))
        x = functools.reduce(combine, slices)
    return x


def _same(*operands: Array, **_: Any) -> tuple[Array, ...]:
    return operands


_IDENTITIES = (
    "copy", "device_put", "jrl_kept", "name", "optimization_barrier", "reduce_precision",
    "sharding_constraint", "stop_gradient",
)  # fmt: skip
FORMULAS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_IDENTITIES, _same),
    "atan2": _atan2,
    "bitcast_convert_type": _bitcast,
    "cbrt": lambda x, **_: jnp.sign(x) * jnp.abs(x) ** (1 / 3),
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "cumlogsumexp": partial(_accumulate, jnp.logaddexp),
    "cummax": partial(_accumulate, lax.max),
    "cummin": partial(_accumulate, lax.min),
    "cumprod": partial(_accumulate, lax.mul),
    "erf_inv": _erf_inv,
    "erfc": lambda x, **_: 1 - lax.erf(x),
    "exp2": lambda x, **_: 2.0**x,
    "expm1": lambda x, **_: jnp.tanh(x / 2) * (jnp.exp(x) + 1),
    "integer_pow": _integer_pow,
    "is_finite": lambda x: jnp.abs(x) < jnp.inf,
    "kernel_operation": lambda *operands, operation: operation.by_formula(*operands),
    "le_to": lambda x, y: (x <= y) | jnp.isnan(y),
    "log1p": _log1p,
    "lt_to": lambda x, y: (x < y) | (jnp.isnan(y) & ~jnp.isnan(x)),
    "ne": lambda x, y: ~(x == y),
    "reduce_window_max": partial(_pool, lax.max),
    "reduce_window_min": partial(_pool, lax.min),
    "reduce_window_sum": partial(_pool, lax.add),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "shift_right_arithmetic": _shift_signed,
    "square": lambda x: x * x,
}
