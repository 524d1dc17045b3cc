"""Tag with food, forests to hide in, and a leader who sees all and speaks."""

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

HUNTER = Bodies(1, 0.075, collides=True, acceleration=3.0, max_speed=1.0)
PREY = Bodies(2, 0.045, collides=True, acceleration=4.0, max_speed=1.3)
FOOD_SIZE = 0.03
FOREST_SIZE = 0.3


class WorldComm(World):
    name = "mpe/simple_world_comm"
    words = 4
    landmark_range = 0.9

    def __init__(
        self,
        num_good: int = 2,
        num_adversaries: int = 4,
        num_obstacles: int = 1,
        num_food: int = 2,
        num_forests: int = 2,
        continuous_actions: bool = True,
    ) -> None:
        followers = as_int(num_adversaries, "num_adversaries", minimum=2) - 1
        agents = {
            "leadadversary": HUNTER._replace(speaks=True),
            "adversary": HUNTER._replace(number=followers),
            "agent": PREY._replace(number=num_good),
        }
        landmarks = [
            Bodies(as_int(num_obstacles, "num_obstacles", minimum=0), 0.2, collides=True),
            Bodies(as_int(num_food, "num_food", minimum=1), FOOD_SIZE),
            Bodies(as_int(num_forests, "num_forests", minimum=0), FOREST_SIZE),
        ]
        super().__init__(agents, landmarks, continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        position, hunters = state.position, len(state.position) - self.groups["agent"]
        reach = self.column("size", landmarks=False)[:, None] + FOREST_SIZE
        inside = distances(position, self._food_and_forests(state)[1]) < reach
        outside = ~inside.any(axis=1)
        together = (inside[:, None] & inside[None]).any(axis=-1) | (
            outside[:, None] & outside[None]
        )
        visible = together.at[0].set(True)[..., None]
        agents = others(visible * offsets(position, position))
        seen = join(state.velocity, position, offsets(position, state.landmarks), agents)
        prey = visible[:, hunters:] * state.velocity[None, hunters:]
        forest, orders = jnp.where(inside, 1, -1), for_all(hunters, state.message[0])
        hunting = join(seen[:hunters], prey[:hunters], forest[:hunters], orders)
        fleeing = join(seen[hunters:], forest[hunters:], others(prey[hunters:]))
        return {"leadadversary": hunting[:1], "adversary": hunting[1:], "agent": fleeing}

    def rewards(self, state: State, params: Params) -> Array:
        hunters, prey = jnp.split(state.position, [len(state.position) - self.groups["agent"]])
        gaps, to_food = distances(hunters, prey), distances(prey, self._food_and_forests(state)[0])
        caught = (gaps < HUNTER.size + PREY.size).sum(axis=0)
        eating = 2 * (to_food < PREY.size + FOOD_SIZE).sum(axis=1) - 0.05 * to_food.min(axis=1)
        fleeing = eating - 5 * caught - 2 * boundary_penalty(prey)
        return jnp.concatenate([5 * caught.sum() - 0.1 * gaps.min(axis=1), fleeing])

    def _food_and_forests(self, state: State) -> list[Array]:
        obstacles, food, _ = self.landmarks
        return jnp.split(state.landmarks[obstacles.number :], [food.number])
