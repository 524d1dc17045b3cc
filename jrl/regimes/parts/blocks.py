"""Running many short rounds, in the way that suits the hardware.

Small networks leave an accelerator waiting for its kernels to be launched. Rounds therefore go in
blocks there, with two savings:

- A block's keys are made at once.
- Counters, tallies and the envs' states travel in one row, which one kernel writes.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core import mesh
from jrl.regimes.parts.loop import Loop

BLOCK = 32
# Copying a leaf of up to this many values costs less than a launch.
_SMALL = 2048

Keys = Callable[[Array], Any]
Round = Callable[[Any, Loop], Loop]


def each_round(keys: Keys, one_round: Round, first: Array, last: Array, loop: Loop) -> Loop:
    """Apply `one_round(keys(index), loop)` for each index from `first` to `last - 1`."""
    # Jitted so that it is traced once, whichever ways use it.
    arguments = keys, jax.jit(one_round), first, last
    if mesh.count() > 1:  # One row could not hold what is split beside what is not.
        return one_by_one(*arguments, loop)
    return jax.lax.platform_dependent(
        loop,
        cpu=lambda loop: one_by_one(*arguments, loop),
        default=lambda loop: in_blocks(*arguments, loop),
    )


def one_by_one(keys: Keys, one_round: Round, first: Array, last: Array, loop: Loop) -> Loop:
    return jax.lax.fori_loop(first, last, lambda index, x: one_round(keys(index), x), loop)


def in_blocks(keys: Keys, one_round: Round, first: Array, last: Array, loop: Loop) -> Loop:
    """Return what `one_by_one` does."""
    pack, unpack = _packing(loop)

    def block(number: Array, packed: Any) -> Any:
        begin = first + number * BLOCK
        drawn = jax.vmap(keys)(begin + jnp.arange(BLOCK, dtype=begin.dtype))

        def turn(index: Array, packed: Any) -> Any:
            return pack(one_round(jax.tree.map(lambda x: x[index], drawn), unpack(packed)))

        # One loop serves whole blocks and the rest. A second would be compiled to round otherwise,
        # and what is learned would then depend on where the host cuts a run.
        return jax.lax.fori_loop(0, jnp.minimum(BLOCK, last - begin), turn, packed)

    return unpack(jax.lax.fori_loop(0, (last - first + BLOCK - 1) // BLOCK, block, pack(loop)))


def _packing(loop: Loop) -> tuple[Callable[[Loop], Any], Callable[[Any], Loop]]:
    """Return the functions to and from `(row, other leaves)`. A network's arrays stay apart."""
    leaves, structure = jax.tree.flatten(loop)
    learned = len(jax.tree.leaves(loop.state))
    places, end = {}, 0
    for index, x in enumerate(leaves):
        is_word = x.dtype in (jnp.float32, jnp.int32, jnp.uint32)
        is_weights = index < learned and x.ndim and x.dtype == jnp.float32
        if is_word and x.size <= _SMALL and not is_weights:
            places[index] = slice(end, end := end + x.size)

    def pack(loop: Loop) -> Any:
        others = dict(enumerate(jax.tree.leaves(loop)))
        return jnp.concatenate([others.pop(i).view(jnp.uint32).ravel() for i in places]), others

    def unpack(packed: Any) -> Loop:
        row, others = packed
        new = (
            row[places[i]].view(x.dtype).reshape(x.shape) if i in places else others[i]
            for i, x in enumerate(leaves)
        )
        return jax.tree.unflatten(structure, new)

    return pack, unpack
