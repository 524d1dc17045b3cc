"""N agents reach a goal without showing an adversary which landmark it is."""

import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import distances, for_all, join, offsets, others
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World


class Adversary(World):
    name = "mpe/simple_adversary"
    goals = 1

    def __init__(self, N: int = 2, continuous_actions: bool = True) -> None:
        agents = {"adversary": Bodies(1, 0.15), "agent": Bodies(N, 0.15)}
        super().__init__(agents, [Bodies(N, 0.08)], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        position = state.position
        seen = join(offsets(position, state.landmarks), others(offsets(position, position)))
        goal = offsets(position[1:], state.landmarks[state.goals])
        return {"adversary": seen[:1], "agent": join(goal, seen[1:])}

    def rewards(self, state: State, params: Params) -> Array:
        away = distances(state.position, state.landmarks[state.goals])[:, 0]
        return jnp.concatenate([-away[:1], for_all(len(away) - 1, away[0] - away[1:].min())])
