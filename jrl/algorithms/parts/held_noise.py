"""Exploring by noise that stays the same for many steps, so that an action can be kept up."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

# An opponent's carry is kept as float32, which is exact below this.
_SEEDS = 2**24


def held_keys(key: Array, carry: Any, envs: int, steps: int, may_hold: Array) -> tuple[Array, Any]:
    """Return a key for each env, and the new carry.

    An episode passes in spells of `steps`. By the toss of a coin, a spell keeps its first key or
    has a new one at each step. The first kind finds what needs one action many times over, and the
    second what needs many changes. A new episode's carry is None or all zeros.
    """
    seed, coin = jax.random.randint(key, (2, envs), 0, _SEEDS, jnp.int32)
    age, holds = jnp.zeros(envs, jnp.int32), may_hold & (coin % 2 == 0)
    if carry is not None:
        age = carry["age"] % steps
        holds = jnp.where(age > 0, carry["holds"], holds)
        seed = jnp.where(holds & (age > 0), carry["seed"], seed)
    return jax.vmap(jax.random.key)(seed), {"seed": seed, "holds": holds, "age": age + 1}
