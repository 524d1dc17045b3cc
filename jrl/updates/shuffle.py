"""A random order without a sort, which on a CPU costs a quarter of PPO's time."""

import jax
import jax.numpy as jnp
from jax import Array

_ROUNDS = 4


def shuffled(key: Array, count: int) -> Array:
    """Return the numbers below `count` in a pseudo-random order."""
    bits = max((count - 1).bit_length(), 1)
    constants = jax.random.bits(key, (_ROUNDS, 2), jnp.uint32)

    def scramble(x: Array) -> Array:
        # Each step maps the numbers of that many bits onto themselves, one to one.
        for factor, offset in constants:
            x = (x * (factor | 1) + offset) & jnp.uint32(2**bits - 1)
            x ^= x >> (bits + 1) // 2
        return x

    # Scrambling again those that land too high is one to one as well.
    return jax.lax.while_loop(
        lambda x: (x >= count).any(),
        lambda x: jnp.where(x >= count, scramble(x), x),
        scramble(jnp.arange(count, dtype=jnp.uint32)),
    )
