import jax
import jax.numpy as jnp
from gymnasium import spaces as gym
from gymnax.environments import spaces

from jrl.testing import Choice
from jrl.testing.probes import ProbeState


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


class TwoStep(Choice):
    """The two-step game of the QMIX paper. The first agent's first action picks state A or B."""

    groups = {"pair": 2}  # noqa: RUF012
    cooperative = True

    def reset_env(self, key, params):
        state = ProbeState(time=0, side=jnp.float32(0))
        return self.get_obs(state), state

    def get_obs(self, state, params=None, key=None):
        place = jax.nn.one_hot(state.side.astype(int), 3)
        return {"agents": {"pair": jnp.stack([place, place])}, "state": place}

    def step_env(self, key, state, action, params):
        first, second = action["pair"]
        payoffs = jnp.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])
        reward = {"pair": jnp.full(2, payoffs[state.side.astype(int), first, second] / 2)}
        after = state.replace(time=state.time + 1, side=1.0 + first)
        return self.get_obs(after), after, reward, state.side > 0, {}

    def action_space(self, params):
        return spaces.Dict({"pair": spaces.Discrete(2)})

    def observation_space(self, params):
        place = spaces.Box(0, 1, (3,))
        return spaces.Dict({"agents": spaces.Dict({"pair": place}), "state": place})


class Roles(Choice):
    """Three steps, and the side is shown in the first. Each agent earns 1 in the step `paid`.

    The two "twins" see the same, but must press the buttons 1 and 2: each its own on the side 1,
    and the other's on the side -1. Button 0 would pay 100 but is masked. The "lone" one names the
    side with 5 or 6. The second twin is dead after the step `paid`, and then nothing is allowed.
    """

    groups = {"twins": 2, "lone": 1}  # noqa: RUF012
    cooperative = True

    def __init__(self, paid=0):
        super().__init__()
        self.paid = paid

    def get_obs(self, state, params=None, key=None):
        seen = jnp.array([jnp.where(state.time == 0, state.side, 0), state.time])
        alive = jnp.array([True, state.time <= self.paid])
        mask = jnp.array([[0, 1, 1]]) * alive[:, None]
        twins = {"observation": jnp.stack([seen, seen]), "action_mask": mask}
        living = {"twins": alive, "lone": jnp.ones(1, bool)}
        return {"agents": {"twins": twins, "lone": seen[None]}, "alive": living}

    def step_env(self, key, state, action, params):
        right = jnp.where(state.side > 0, jnp.array([1, 2]), jnp.array([2, 1]))
        reward = {
            "twins": jnp.where(action["twins"] == 0, 100.0, action["twins"] == right),
            "lone": 1.0 * (action["lone"] == 5 + (state.side > 0)),
        }
        reward = jax.tree.map(lambda x: x * (state.time == self.paid), reward)
        after = state.replace(time=state.time + 1)
        return self.get_obs(after), after, reward, jnp.asarray(state.time == 2), {}

    def action_space(self, params):
        return spaces.Dict({"twins": spaces.Discrete(3), "lone": gym.Discrete(2, start=5)})

    def observation_space(self, params):
        seen = spaces.Box(-1, 3, (2,))
        twins = spaces.Dict({"observation": seen, "action_mask": spaces.Box(0, 1, (3,))})
        return spaces.Dict({"agents": spaces.Dict({"twins": twins, "lone": seen})})


class Coin(Choice):
    """Two agents see a coin at the first step, and earn 1 together if both name it at the third.

    The world state always shows it.
    """

    groups = {"pair": 2}  # noqa: RUF012
    cooperative = True

    def get_obs(self, state, params=None, key=None):
        seen = jnp.where(state.time == 0, state.side, 0)
        return {"agents": {"pair": jnp.full((2, 1), seen)}, "state": state.side[None]}

    def step_env(self, key, state, action, params):
        last, after = jnp.asarray(state.time == 2), state.replace(time=state.time + 1)
        won = last & (action["pair"] == (state.side > 0)).all()
        return self.get_obs(after), after, {"pair": jnp.full(2, won / 2)}, last, {}

    def action_space(self, params):
        return spaces.Dict({"pair": spaces.Discrete(2)})

    def observation_space(self, params):
        coin = spaces.Box(-1, 1, (1,))
        return spaces.Dict({"agents": spaces.Dict({"pair": coin}), "state": coin})
