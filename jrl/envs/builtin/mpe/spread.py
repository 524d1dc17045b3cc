"""N agents cover N landmarks without bumping into one another."""

from jax import Array

from jrl.envs.builtin.mpe.geometry import distances, for_all, join, offsets, others
from jrl.envs.builtin.mpe.world import Bodies, MixedRewardParams, State, World

SIZE = 0.15


class Spread(World):
    name = "mpe/simple_spread"
    cooperative = True
    words = 2

    def __init__(self, N: int = 3, continuous_actions: bool = True) -> None:
        super().__init__({"agent": Bodies(N, SIZE, collides=True)}, [Bodies(N)], continuous_actions)

    @property
    def default_params(self) -> MixedRewardParams:
        return MixedRewardParams()

    def observe_groups(self, state: State) -> dict[str, Array]:
        position = state.position
        landmarks, teammates = offsets(position, state.landmarks), offsets(position, position)
        heard = others(for_all(len(position), state.message))
        return {"agent": join(state.velocity, position, landmarks, others(teammates), heard)}

    def rewards(self, state: State, params: MixedRewardParams) -> Array:
        uncovered = distances(state.position, state.landmarks).min(axis=0).sum()
        bumps = (others(distances(state.position, state.position)) < 2 * SIZE).sum(axis=1)
        return -(1 - params.local_ratio) * uncovered - params.local_ratio * bumps
