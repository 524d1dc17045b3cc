import numpy as np
import pytest

import jrl
from jrl import wrappers
from jrl.testing import Choice, Endless
from tests.helpers import small_dqn, small_on_policy


class Coached(Endless):
    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:4], {"shaped_reward": 8.0}


def test_the_shaped_reward_fades_in_replay_and_enters_no_score(key):
    run = jrl.train(small_dqn(shaping_steps=16), Coached(), key=key, steps=100, evaluations=1)
    assert run.replay.contents()["steps"].reward[:6, 0].tolist() == [9, 7, 5, 3, 1, 1]
    assert (run.history["train_return"][-1], run.history["eval_return"][-1]) == (5, 5)


def test_repeated_actions_sum_it(key):
    env = wrappers.repeat_action(Coached(), 3)
    assert env.step_with_info(key, env.reset(key)[1], 0)[1]["shaped_reward"] == 24


def test_an_env_without_one_is_named(key):
    with pytest.raises(ValueError, match="Choice has no 'shaped_reward'"):
        jrl.train(small_dqn(shaping_steps=16), Choice(), key=key, steps=100)


@pytest.mark.long
def test_evaluation_samples_on_request(key):
    run = jrl.train(small_on_policy(learning_rate=1e-9), Choice(), key=key, steps=64, evaluations=1)
    params = run.state.learner.params
    params["params"]["policy"]["bias"] = np.log(np.float32([0.2, 0.8]))
    right = wrappers.track(Pressed(), pressed="last")
    played = {"key": key, "env": right, "episodes": 2_000, "metrics": True}
    assert jrl.evaluate(run, **played)["pressed"].mean() == 1
    assert abs(jrl.evaluate(run, **played, sample=True)["pressed"].mean() - 0.8) < 0.03


class Pressed(Choice):
    def step_env(self, key, state, action, params):
        return *super().step_env(key, state, action, params)[:4], {"pressed": action}
