"""Alice tells Bob a secret under a shared key, while Eve listens in."""

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import join
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World


class Crypto(World):
    name = "mpe/simple_crypto"
    words = 4
    goals = 2  # The secret and the key.

    def __init__(self, continuous_actions: bool = True) -> None:
        agents = dict.fromkeys(("eve", "bob", "alice"), Bodies(1, moves=False, speaks=True))
        super().__init__(agents, [Bodies(2)], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        secret, key = jax.nn.one_hot(state.goals[:, None], self.words)
        heard = state.message[2:]
        return {"eve": heard, "bob": join(key, heard), "alice": join(secret, key)}

    def rewards(self, state: State, params: Params) -> Array:
        guesses = state.message[:2]
        error = jnp.square(guesses - jax.nn.one_hot(state.goals[:1], self.words)).sum(axis=1)
        eve, bob = jnp.where(guesses.any(axis=1), error, 0)
        return jnp.stack([-eve, eve - bob, eve - bob])
