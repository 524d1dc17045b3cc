from functools import partial

import jax
import numpy as np
import pytest
from gymnax.environments import spaces

import jrl
from jrl.spaces import Box, Discrete
from jrl.testing import Endless
from jrl.training.checks import check_same_spaces
from tests.helpers import small, sweep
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


class Narrow(Mimic):
    """Pays each agent of the group "wide" its action, which may now be from 19 to 21 only."""

    def step_env(self, key, state, action, params):
        obs, state, reward, *rest = super().step_env(key, state, action, params)
        return obs, state, reward | {"wide": action["wide"][:, 0]}, *rest

    def action_space(self, params):
        return spaces.Dict({"wide": spaces.Box(19, 21, (1,)), "buttons": spaces.Discrete(2)})


def test_another_env_with_other_bounds_is_refused(run, key):
    with pytest.raises(ValueError, match=r"in Box\(10, 30.*takes Box\(19, 21"):
        jrl.cross_play({"wide": run, "buttons": run}, env=Narrow(), key=key)


def test_the_same_env_with_narrower_bounds_gets_no_action_outside_them(run, key):
    run = run.replace(env=jrl.make(Narrow()))
    returns = jrl.cross_play({"wide": run, "buttons": run}, key=key)
    assert set(returns["wide"].tolist()) == {2 * 19, 2 * 21}


def test_observations_that_would_be_truncated_or_left_unscaled_are_named():
    def spec(high, dtype):
        return jrl.Spec(Box(0, high, (2,), np.dtype(dtype)), Discrete(2))

    check_same_spaces(spec(1, np.float32), spec(1, np.uint8))
    with pytest.raises(ValueError, match=r"observing integers, but .* gives floats"):
        check_same_spaces(spec(1, np.uint8), spec(1, np.float32))
    with pytest.raises(ValueError, match=r"observing floats, but .* gives pixels"):
        check_same_spaces(spec(1, np.float32), spec(255, np.uint8))


def test_long_episodes_score_the_same_in_stretches_and_under_jit(key):
    run = sweep(env=Endless(), seeds=1).run()
    score = partial(
        jrl.evaluate, key=key, episodes=2, env=run.env.replace(max_steps_in_episode=2500)
    )
    assert score(run).tolist() == jax.jit(score)(run).tolist() == [2500, 2500]


def test_a_function_plays_each_agent_of_its_group_from_that_agents_view(run, key):
    players = {"wide": lambda key, obs: 20 + 5 * obs, "buttons": lambda key, obs: obs[0] < 0}
    returns = jrl.cross_play(players, env=Mimic(), key=key, episodes=8)
    assert (returns["wide"].tolist(), returns["buttons"].tolist()) == ([2] * 8, [0] * 8)
    with pytest.raises(ValueError, match=r"action for one observation has shape \(3,\)"):
        jrl.cross_play({"wide": lambda key, obs: np.ones(3), "buttons": run}, key=key)


def test_a_line_up_and_a_lone_function_are_rendered(key):
    line_up = {"speaker": "random", "listener": lambda key, obs: np.eye(5)[1]}
    assert len(jrl.render(line_up, env="mpe/simple_speaker_listener", key=key).frames) == 25
    assert len(jrl.render(lambda key, obs: 1, env="CartPole-v1", key=key).frames) < 12
