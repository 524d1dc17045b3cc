import jax
import numpy as np
import pytest

import jrl
from tests.helpers import small
from tests.team_envs import Mimic


@pytest.fixture(scope="module")
def run():
    return jrl.train(small(jrl.MADDPG), Mimic(), key=jax.random.key(0), steps=8_000, evaluations=1)


def test_each_group_is_played_by_its_own_player(run, key):
    returns = jrl.cross_play({"wide": "Random", "buttons": run}, key=key, episodes=4000)
    np.testing.assert_array_equal(returns["buttons"], 1)
    assert returns["wide"].mean() == pytest.approx(2 * (1 - 1 / 3 - 1 / 4), abs=0.05)


def test_a_run_against_itself_is_its_evaluation(run, key):
    returns = jrl.cross_play({"wide": run, "buttons": run}, key=key)
    np.testing.assert_allclose(sum(returns.values()), jrl.evaluate(run, key=key), rtol=1e-6)


def test_players_must_fit_the_env(run, key):
    with pytest.raises(ValueError, match="has the groups"):
        jrl.cross_play({"wide": run}, key=key)
    with pytest.raises(ValueError, match=r"trained on the team \{'wide': 2.*\{'agent': 3\}"):
        jrl.evaluate(run, key=key, env="mpe/simple_spread")
