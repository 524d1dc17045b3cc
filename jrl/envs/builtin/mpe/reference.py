"""Two agents each know the other's goal, and must say it."""

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import join, offsets
from jrl.envs.builtin.mpe.world import Bodies, MixedRewardParams, State, World


class Reference(World):
    name = "mpe/simple_reference"
    cooperative = True
    words = 10
    goals = 2

    def __init__(self, continuous_actions: bool = True) -> None:
        super().__init__({"agent": Bodies(2, speaks=True)}, [Bodies(3)], continuous_actions)

    @property
    def default_params(self) -> MixedRewardParams:
        return MixedRewardParams()

    def observe_groups(self, state: State) -> dict[str, Array]:
        landmarks = offsets(state.position, state.landmarks)
        colour = 0.25 + 0.5 * jax.nn.one_hot(state.goals, 3)
        return {"agent": join(state.velocity, landmarks, colour, state.message[::-1])}

    def rewards(self, state: State, params: MixedRewardParams) -> Array:
        own = -jnp.linalg.norm(state.position[::-1] - state.landmarks[state.goals], axis=1)
        return (1 - params.local_ratio) * own.mean() + params.local_ratio * own
