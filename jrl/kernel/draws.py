"""JAX's random numbers from the kernel, bit for bit.

On a CPU, XLA makes about ten kernels of each draw, and those are half of what a run compiles.
"""

import functools
from typing import Any

import jax
from jax.extend.core import primitives
from jax.interpreters import mlir

from jrl.kernel.choice import IS_KNOWN_JAX, status
from jrl.kernel.library import DRAWS

# The params of the draws that the kernel knows. A later JAX adds the last two.
_USUAL = {"bit_width": 32, "num_streams": 1, "out_sharding": None}


def lower(traced: jax.stages.Traced) -> jax.stages.Lowered:
    """Return `traced.lower()` for one device, with its draws on the kernel if that is in use."""
    if not (IS_KNOWN_JAX and (instructions := status().instructions)):
        return traced.lower()
    # Not `register_lowering`, which would change the user's own programs too.
    rules = _rules(instructions)
    return traced.lower(_private_parameters=mlir.LoweringParameters(override_lowering_rules=rules))


@functools.cache
def _rules(instructions: str) -> tuple[Any, ...]:
    """The same rules each time, by which JAX knows a program that it has compiled."""
    draws = primitives.random_bits_p, primitives.random_split_p, primitives.random_fold_in_p
    return tuple((each, functools.partial(_rule, each, instructions)) for each in draws)


def _rule(primitive: Any, instructions: str, context: Any, *operands: Any, **params: Any) -> Any:
    if not _is_usual(context, params):
        return mlir._lowerings[primitive].rule(context, *operands, **params)
    makes_keys = primitive is not primitives.random_bits_p
    call = jax.ffi.ffi_lowering(DRAWS)
    return call(context, *operands, instructions=instructions, makes_keys=makes_keys)


def _is_usual(context: Any, params: dict[str, Any]) -> bool:
    (keys, *data), size = context.avals_in, context.avals_out[0].size
    return (
        list(context.module_context.platforms) == ["cpu"]
        and keys.dtype == jax.random.key_dtype("threefry2x32")
        and jax.config.values["jax_threefry_partitionable"]
        and all(item in _USUAL.items() for item in params.items() if item[0] != "shape")
        and 0 < size < 2**32
        and all(x.dtype == "uint32" and {x.size, keys.size} <= {1, size} for x in data)
    )
