"""What a dead agent sees counts for nothing, in every algorithm for teams."""

import jax
import numpy as np
import pytest

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.spaces import Box, Discrete, Spec
from tests.helpers import assert_close, assert_same, small, small_team

TEAMS = [cls for cls in ALGORITHMS.values() if cls.for_teams]
QUICK = jrl.MADDPG, jrl.VDN
# The second agent is dead in the last two of four rows.
ALIVE = np.array([[1, 1], [1, 1], [1, 0], [1, 0]], bool)
ALTITUDES = np.array([[999.0, 1001], [1001, 999], [999, 0], [1001, 0]], np.float32)


def begun(cls, **settings):
    settings |= {"normalize_observations": True}
    algo = (small if hasattr(cls, "logit_penalty") else small_team)(cls, **settings)
    flags = Box(0, 1, (2,), np.dtype(bool))
    seen = {"agents": {"pair": Box(0, 2000, (2, 1))}, "alive": {"pair": flags}}
    spec = Spec(seen, {"pair": Discrete(2, (2,))}, "Pilots", (("pair", 2),), True)
    return algo, algo.init(jax.random.key(0), spec, steps=100)


def batch_of(altitudes, alive=ALIVE, action=0):
    obs = {"agents": {"pair": altitudes[..., None]}, "alive": {"pair": alive}}
    actions, rewards = {"pair": np.where(alive, 1, action)}, {"pair": np.float32(alive)}
    return jrl.Transition(obs, actions, rewards, obs, np.zeros(4, bool))


@pytest.mark.parametrize(
    "cls", [x if x in QUICK else pytest.param(x, marks=pytest.mark.long) for x in TEAMS]
)
def test_the_dead_are_in_no_moment_and_no_loss(cls, key):
    algo, state = begun(cls)
    states = [
        algo.update(key, state, batch_of(np.where(ALIVE, ALTITUDES, x)))[0] for x in (0, 1500)
    ]
    assert_same(*states)
    seen = states[0].normalized(batch_of(ALTITUDES).obs)["agents"]["pair"][..., 0]
    assert_close(seen[ALIVE], ALTITUDES[ALIVE] - 1000, atol=1e-3)


@pytest.mark.parametrize("cls", [jrl.MADDPG, pytest.param(jrl.HASAC, marks=pytest.mark.long)])
def test_a_dead_agents_actor_stays_and_no_critic_sees_its_action(cls, key):
    (algo, state), alive = begun(cls), np.array([[1, 0]] * 4, bool)
    first, second = (algo.update(key, state, batch_of(ALTITUDES, alive, x))[0] for x in (0, 1))
    assert_same(first, second)
    before, after = (x.team.actors["pair"].params["params"]["head"]["bias"] for x in (state, first))
    assert (before != after).any(axis=1).tolist() == [True, False]
