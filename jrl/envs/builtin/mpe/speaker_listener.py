"""A speaker who sees the goal's colour guides a listener who does not."""

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs.builtin.mpe.geometry import for_all, join, offsets
from jrl.envs.builtin.mpe.world import Bodies, Params, State, World


class SpeakerListener(World):
    name = "mpe/simple_speaker_listener"
    cooperative = True
    words = 3
    goals = 1

    def __init__(self, continuous_actions: bool = True) -> None:
        agents = {
            "speaker": Bodies(1, 0.075, moves=False, speaks=True),
            "listener": Bodies(1, 0.075),
        }
        super().__init__(agents, [Bodies(3, 0.04)], continuous_actions)

    def observe_groups(self, state: State) -> dict[str, Array]:
        landmarks = offsets(state.position[1:], state.landmarks)
        return {
            "speaker": join(0.15 + 0.5 * jax.nn.one_hot(state.goals, 3)),
            "listener": join(state.velocity[1:], landmarks, state.message[:1]),
        }

    def rewards(self, state: State, params: Params) -> Array:
        return for_all(2, -jnp.square(state.position[1] - state.landmarks[state.goals[0]]).sum())
