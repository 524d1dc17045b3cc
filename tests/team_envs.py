import jax
import jax.numpy as jnp
from gymnax.environments import spaces

from jrl.testing import Choice


class Mimic(Choice):
    """One step in which every agent is paid for its own answer to the side that all see.

    The two of group "wide" have boxes from 10 to 30 and do best at `20 + 5 * side`, earning 1
    each. The one of group "buttons" earns 1 for the button that fits the side. The groups'
    order is not the alphabet's.
    """

    cooperative = True

    def __init__(self, state=None):
        super().__init__()
        self.groups, self.state = {"wide": 2, "buttons": 1}, state

    def get_obs(self, state, params=None, key=None):
        agents = {group: jnp.full((size, 1), state.side) for group, size in self.groups.items()}
        states = {"shared": state.side[None], "per_agent": agents}
        return {"agents": agents} | ({"state": states[self.state]} if self.state else {})

    def step_env(self, key, state, action, params):
        reward = {
            "wide": 1 - ((action["wide"][:, 0] - 20 - 5 * state.side) / 10) ** 2,
            "buttons": (action["buttons"] == (state.side > 0)).astype(jnp.float32),
        }
        reward = jax.tree.map(lambda x: params.reward * x, reward)
        return self.get_obs(state), state.replace(time=state.time + 1), reward, jnp.array(True), {}

    def action_space(self, params):
        return spaces.Dict({"wide": spaces.Box(10, 30, (1,)), "buttons": spaces.Discrete(2)})

    def observation_space(self, params):
        agents = spaces.Dict(dict.fromkeys(self.groups, spaces.Box(-1, 1, (1,))))
        states = {"shared": spaces.Box(-1, 1, (1,)), "per_agent": agents}
        return spaces.Dict(
            {"agents": agents} | ({"state": states[self.state]} if self.state else {})
        )


class TeamRecall(Mimic):
    """As `Mimic`, but the side is shown two steps before the actions that are paid."""

    def get_obs(self, state, params=None, key=None):
        return super().get_obs(state.replace(side=jnp.where(state.time == 0, state.side, 0)))

    def step_env(self, key, state, action, params):
        _, after, reward, _, info = super().step_env(key, state, action, params)
        last = jnp.asarray(state.time == 2)
        return self.get_obs(after), after, jax.tree.map(lambda x: last * x, reward), last, info
