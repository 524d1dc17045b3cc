import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from benchmarks.tolls import Convoy
from jrl.algorithms import Decision
from jrl.regimes.parts.collector import Collector
from jrl.wrappers import keep_info, repeat_action, track
from tests.helpers import Counting, small_dqn


class Reporting(Counting):
    def step_env(self, key, state, action, params):
        *outcome, _ = super().step_env(key, state, action, params)
        return *outcome, {"cost": state.time + 1, "place": jnp.array([1, 2]) * (state.time + 1)}


def collected(env, steps, action=0):
    def policy(key, obs, carry):
        return Decision(jax.tree.map(lambda x: jnp.asarray(x)[None], action))

    key = jax.random.key(0)

    def step(collector, _):
        collector, transition, metrics = collector.step(key, env, policy)
        return collector, jax.tree.map(lambda x: x[0], (transition.info, metrics))

    return jax.lax.scan(step, Collector.create(key, env, policy, 1), length=steps)[1]


def test_amounts_are_summed_over_repeats_and_episodes_and_arrays_are_not():
    info, metrics = collected(keep_info(repeat_action(Reporting(), 2), "cost", "place"), 4)
    assert info["cost"].tolist() == [1 + 2, 3 + 4, 5, 1 + 2]
    assert info["episode_cost"].tolist() == metrics["cost"].tolist() == [3, 10, 15, 3]
    assert info["place"][:, 1].tolist() == [4, 8, 10, 4]
    assert "place" not in metrics


def test_last_keeps_a_number_as_it_is():
    info, _ = collected(repeat_action(keep_info(Reporting(), cost="LAST"), 2), 2)
    assert {name: x.tolist() for name, x in info.items()} == {"cost": [2, 4]}


def test_a_way_of_tracking_holds_for_the_history_in_either_order():
    kept_first = track(keep_info(Reporting(), "cost"), cost="max")
    for env in kept_first, keep_info(track(Reporting(), cost="max"), ["cost"]):
        info, metrics = collected(env, 3)
        assert (info["episode_cost"][-1], metrics["cost"][-1]) == (6, 3)


def test_a_teams_total_is_over_its_agents():
    info, _ = collected(keep_info(Convoy(), "cost"), 1, {"pair": np.array([[1.0], [0.5]])})
    cost = info["cost"]["pair"][0]
    assert cost[0] == 4 * cost[1]
    assert info["episode_cost"][0] == cost.sum()


@pytest.mark.parametrize(
    ("keys", "message"), [(["cots"], "cost"), ([], "takes keys"), ([3], "takes keys")]
)
def test_a_bad_key_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        keep_info(Reporting(), *keys)


class Walking(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        info = {"place": np.array([self.time, 0.5])} | ({"bump": True} if self.time == 2 else {})
        return np.float32([self.time]), 0.0, self.time == 3, False, info


def test_a_python_envs_arrays_and_rare_keys_reach_replay(key):
    env = keep_info(Walking, "place", "bump")
    run = jrl.train(small_dqn(), env, key=key, steps=24, evaluations=1, eval_episodes=1)
    info = jax.tree.map(lambda x: x[:6, 0].tolist(), run.replay.contents()["steps"].info)
    assert info["place"] == [[1, 0.5], [2, 0.5], [3, 0.5]] * 2
    assert (info["bump"], info["episode_bump"]) == ([0, 1, 0] * 2, [0, 1, 1] * 2)
    assert run.history["eval_bump"][-1] == 1
