"""Matrix products without the kernel, in the forms that are fastest.

XLA's quick CPU kernels want a wide result, and a left operand that is not transposed. A kernel's
gradient, `x.T @ g`, is neither, so a head's can take as long as a hidden layer's.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_NARROW = 16
# A sum of this few terms is written out, so that it fuses with what follows. Not in a layer that is
# narrow on both sides: XLA would fuse whole networks, and compute them again for each use.
_FEW = 4
# On an accelerator, parts of up to this width in all are joined, which saves launches.
_JOINED = 128


def product_of_parts(parts: Sequence[Array], kernel: Array, precision: str | None) -> Array:
    """Return `x @ kernel`, where `x` is the `parts` `[..., width]` joined."""
    *cuts, _ = itertools.accumulate(part.shape[-1] for part in parts)
    multiply = partial(product, precision=precision)

    def apart(parts: Sequence[Array], kernel: Array) -> Array:
        first, *rest = map(multiply, parts, jnp.split(kernel, cuts))
        return sum(rest, first)

    def joined(parts: Sequence[Array], kernel: Array) -> Array:
        return multiply(jnp.concatenate(parts, axis=-1), kernel)

    if not cuts:
        return multiply(parts[0], kernel)
    if len(kernel) > _JOINED:
        return apart(parts, kernel)
    return jax.lax.platform_dependent(parts, kernel, cpu=apart, default=joined)


def product(x: Array, kernel: Array, precision: str | None = None) -> Array:
    """Return `x @ kernel` for `x` `[..., inputs]`."""
    inputs, outputs = kernel.shape
    is_lopsided = (inputs <= _FEW and outputs > _NARROW) or (inputs > _NARROW >= outputs)
    if not (is_lopsided and x.size and x.dtype == jnp.float32):
        return jnp.matmul(x, kernel, precision=precision)
    return _narrow(x.reshape(-1, inputs), kernel, precision).reshape(*x.shape[:-1], outputs)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _narrow(x: Array, kernel: Array, precision: str | None) -> Array:
    if len(kernel) > _FEW:
        return jnp.matmul(x, kernel, precision=precision)
    first, *rest = (x[:, row, None] * kernel[None, row] for row in range(len(kernel)))
    return sum(rest, first)


@partial(_narrow.defjvp, symbolic_zeros=True)
def _narrow_jvp(precision: str | None, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The usual rule, written so that JAX transposes it into the fast forms."""
    (x, kernel), (dx, dkernel), terms = primals, tangents, []
    einsum, outputs = partial(jnp.einsum, precision=precision), kernel.shape[1]
    if not isinstance(dx, SymbolicZero):
        if outputs <= _FEW:
            terms.append(jnp.stack([(dx * row[None]).sum(1) for row in _kept(kernel.T)], axis=1))
        else:
            terms.append(einsum("bi,io->bo", dx, kernel))
    if not isinstance(dkernel, SymbolicZero):
        if outputs <= _NARROW:
            terms.append(_kept(einsum("oi,bi->ob", _kept(dkernel.T), x)).T)
        else:
            terms.append(einsum("ib,io->bo", _kept(x.T), dkernel))
    return _narrow(x, kernel, precision), sum(terms[1:], terms[0])


# The identity. On a CPU, it keeps XLA from folding a transpose back into the product.
_kept_p = Primitive("jrl_kept")
_kept = _kept_p.bind
_kept_p.def_impl(lambda x: x)
_kept_p.def_abstract_eval(lambda x: x)
ad.deflinear2(_kept_p, lambda cotangent, _: [_kept(cotangent)])
batching.defvectorized(_kept_p)
mlir.register_lowering(_kept_p, lambda _, x: [x])
mlir.register_lowering(_kept_p, mlir.lower_fun(jax.lax.optimization_barrier, False), "cpu")
