"""One agent goes to one landmark."""

import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import join, offsets
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World


class Simple(World):
    name = "mpe/simple"
    cooperative = True

    def __init__(self, continuous_actions: bool = True) -> None:
        super().__init__({"agent": Bodies(1)}, [Bodies(1)], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        return {"agent": join(state.velocity, offsets(state.position, state.landmarks))}

    def rewards(self, state: State, params: Params) -> Array:
        return -jnp.square(state.position - state.landmarks).sum(axis=1)
