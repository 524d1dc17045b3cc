import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces

import jrl
from jrl import wrappers
from jrl.testing import Choice
from tests.helpers import Counting, assert_close, small, small_dqn, small_on_policy
from tests.team_envs import Mimic

NORMALIZED = {"normalize_observations": True}


class Far(Choice):
    """The side is the last digit of a large whole number."""

    def get_obs(self, state, params=None, key=None):
        return (1_000 + state.side[None]).astype(jnp.int32)

    def observation_space(self, params):
        return spaces.Box(0, 2_000, (1,), jnp.int32)


def test_the_moments_are_those_of_what_was_collected_and_replay_stays_raw(key):
    run = jrl.train(small_dqn(**NORMALIZED), Counting(), key=key, steps=400, evaluations=2)
    moments = run.state.observations.moments
    assert_close((moments.count, moments.mean, moments.variance), (400, 2, 2))
    assert set(np.unique(run.replay.sample(key, 200).obs)) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("algo", "env", "best"),
    [
        (small_dqn(), Far(), 1),
        pytest.param(small(jrl.TD3), Far(True), 1, marks=pytest.mark.long),
        pytest.param(small_on_policy(jrl.PQN), Far(), 1, marks=pytest.mark.long),
        pytest.param(small(jrl.MADDPG), Mimic(), 3, marks=pytest.mark.long),
    ],
)
def test_a_signal_on_a_large_offset_is_learned(algo, env, best, key):
    env = wrappers.map_observation(env, lambda x: x + 1_000) if best == 3 else env
    run = jrl.train(algo.replace(**NORMALIZED), env, key=key, steps=3_000, evaluations=1)
    assert run.history["eval_return"][-1] > 0.97 * best


def test_values_are_those_of_the_standardised_observation(key):
    algo = small_dqn(**NORMALIZED)
    state = algo.observe(algo.init(key, jrl.make(Far()).spec, 100), [[998], [1_002]])
    plain = small_dqn().init(key, jrl.make(Choice()).spec, 100)
    assert_close(algo.q_values(state, [[1_001]]), algo.q_values(plain, [[0.5]]))


def test_a_loop_that_never_observes_keeps_the_moments_of_its_first_batch(key):
    algo = small_dqn(**NORMALIZED)
    state = algo.init(key, jrl.make(Far()).spec, 100)
    for obs in [[998], [1_002]], [[0], [0]]:
        state, _ = algo.update(key, state, jrl.Transition(obs, [0, 1], [0, 0], obs, [True, True]))
    assert_close(state.observations.moments.mean, 1_000)


def test_a_groups_agents_pool_their_moments_and_masks_have_none(key):
    algo = small(jrl.MADDPG, **NORMALIZED)
    state = algo.init(key, jrl.make(Mimic("shared")).spec, 100)
    obs = {"agents": {"wide": [[[1.0], [3.0]]], "buttons": [[[7.0]]]}, "state": [[9.0]]}
    moments = algo.observe(state, obs).observations.moments
    wide, buttons = moments["agents"]["wide"], moments["agents"]["buttons"]
    assert_close((wide.mean, wide.variance, buttons.mean, moments["state"].mean), (2, 1, 7, 9))
    poker = jax.eval_shape(lambda: algo.init(key, jrl.make("kuhn_poker").spec, 100))
    assert not [path for path in jrl.tree.by_path(poker.observations) if "action_mask" in path]
