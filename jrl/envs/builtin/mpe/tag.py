"""Slow adversaries chase fast agents around obstacles."""

import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import as_int
from jrl.envs.builtin.mpe.geometry import (
    boundary_penalty,
    distances,
    for_all,
    join,
    offsets,
    others,
)
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World

HUNTER = Bodies(3, 0.075, collides=True, acceleration=3.0, max_speed=1.0)
PREY = Bodies(1, 0.05, collides=True, acceleration=4.0, max_speed=1.3)


class Tag(World):
    name = "mpe/simple_tag"
    landmark_range = 0.9

    def __init__(
        self,
        num_good: int = 1,
        num_adversaries: int = 3,
        num_obstacles: int = 2,
        continuous_actions: bool = True,
    ) -> None:
        agents = {
            "adversary": HUNTER._replace(number=num_adversaries),
            "agent": PREY._replace(number=num_good),
        }
        obstacles = Bodies(as_int(num_obstacles, "num_obstacles", minimum=0), 0.2, collides=True)
        super().__init__(agents, [obstacles], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        position = state.position
        landmarks, agents = offsets(position, state.landmarks), others(offsets(position, position))
        seen = self.split(join(state.velocity, position, landmarks, agents))
        prey = self.split(for_all(len(position), self.split(state.velocity)["agent"]))
        return {
            "adversary": join(seen["adversary"], prey["adversary"]),
            "agent": join(seen["agent"], others(prey["agent"])),
        }

    def rewards(self, state: State, params: Params) -> Array:
        hunters, prey = self.split(state.position).values()
        caught = (distances(hunters, prey) < HUNTER.size + PREY.size).sum(axis=0)
        fleeing = -10 * caught - boundary_penalty(prey)
        return jnp.concatenate([for_all(len(hunters), 10.0 * caught.sum()), fleeing])
