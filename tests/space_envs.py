"""One-step tasks in every kind of action space, whose best action depends on the side shown."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces as gym
from gymnax.environments import spaces

from jrl.testing import Choice

# The space, and the best actions for the sides -1 and 1.
TASKS = {
    "start": (gym.Discrete(3, start=-1), 1, -1),
    "multi": (gym.MultiDiscrete([2, 4, 3], start=[0, 5, -1]), [1, 8, -1], [0, 6, 1]),
    "bits": (gym.MultiBinary([2, 2]), [[1, 0], [0, 1]], [[1, 1], [1, 0]]),
    "integers": (gym.Box(-2, 2, (2,), np.int64), [-2, 1], [0, 2]),
}
TASKS["tuple"] = (
    gym.Tuple([gym.Box(0, 2, (1,)), gym.Discrete(3, start=1)]),
    ([0.5], 3),
    ([1.5], 1),
)
TASKS["dict"] = (
    gym.Dict({"turn": TASKS["tuple"][0], **{k: TASKS[k][0] for k in ("multi", "integers")}}),
    *(
        {"turn": TASKS["tuple"][i], **{k: TASKS[k][i] for k in ("multi", "integers")}}
        for i in (1, 2)
    ),
)


def best(task):
    """The best actions `[2, ...]` for both sides."""
    is_list = lambda node: isinstance(node, list)  # noqa: E731
    return jax.tree.map(lambda *x: np.array(x), *TASKS[task][1:], is_leaf=is_list)


class Aim(Choice):
    """Each entry of the action costs its distance from the best one."""

    def __init__(self, task):
        super().__init__()
        self.task = task

    def action_space(self, params):
        return TASKS[self.task][0]

    def outcome(self, state, action):
        def cost(chosen, targets):
            assert chosen.shape == targets.shape[1:]
            assert (chosen.dtype.kind == "f") == (targets.dtype.kind == "f")
            return jnp.abs(chosen - jnp.where(state.side > 0, targets[1], targets[0])).sum()

        return -sum(jax.tree.leaves(jax.tree.map(cost, action, best(self.task)))) / 2, True


class MaskedAim(Aim):
    """The "dict" task. Its mask forbids the best first entry of "multi" on the side -1."""

    def __init__(self):
        super().__init__("dict")

    def get_obs(self, state, params=None, key=None):
        flags = jnp.ones(9, bool).at[1].set(state.side > 0)
        return {"observation": state.side[None], "action_mask": {"multi": flags}}

    def observation_space(self, params):
        mask = spaces.Dict({"multi": gym.MultiBinary(9)})
        return spaces.Dict({"observation": spaces.Box(-1, 1, (1,)), "action_mask": mask})


class TeamAim(Aim):
    """Two agents that each play the task for their own reward."""

    groups = {"pair": 2}  # noqa: RUF012
    cooperative = True

    def get_obs(self, state, params=None, key=None):
        return {"agents": {"pair": jnp.full((2, 1), state.side)}}

    def step_env(self, key, state, action, params):
        reward = jax.vmap(lambda action: self.outcome(state, action)[0])(action["pair"])
        return self.get_obs(state), state, {"pair": reward}, jnp.array(True), {}

    def action_space(self, params):
        return spaces.Dict({"pair": super().action_space(params)})

    def observation_space(self, params):
        return spaces.Dict({"agents": spaces.Dict({"pair": spaces.Box(-1, 1, (1,))})})
