"""An adversary that does not know the goal pushes an agent away from it."""

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import distances, join, offsets
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World


class Push(World):
    name = "mpe/simple_push"
    goals = 1

    def __init__(self, continuous_actions: bool = True) -> None:
        agents = {"adversary": Bodies(1, collides=True), "agent": Bodies(1, collides=True)}
        super().__init__(agents, [Bodies(2)], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        position, velocity = state.position, state.velocity
        landmarks, other = offsets(position, state.landmarks), position[::-1] - position
        goal = offsets(position[1:], state.landmarks[state.goals])
        own_colour = 0.25 + 0.5 * jax.nn.one_hot(state.goals + 1, 3)
        colours = jnp.array([[0.1, 0.9, 0.1, 0.1, 0.1, 0.9]])
        return {
            "adversary": join(velocity[:1], landmarks[:1], other[:1]),
            "agent": join(velocity[1:], goal, own_colour, landmarks[1:], colours, other[1:]),
        }

    def rewards(self, state: State, params: Params) -> Array:
        adversary, agent = distances(state.position, state.landmarks[state.goals])[:, 0]
        return jnp.stack([agent - adversary, -agent])
