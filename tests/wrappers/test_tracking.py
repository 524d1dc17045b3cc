import jax
import jax.numpy as jnp
import numpy as np

import jrl
from jrl import wrappers
from jrl.testing import Endless
from tests.helpers import small_dqn, sweep


class Reporting(Endless):
    """Its steps report -3, -1, -2, -2, -2."""

    def step_env(self, key, state, action, params):
        *outcome, _ = super().step_env(key, state, action, params)
        value = jnp.array([-3, -1, -2, -2, -2])[state.time]
        return *outcome, dict.fromkeys(("last", "sum", "mean", "max"), value) | {"bad": jnp.nan}


WAYS = {way: way.upper() for way in ("last", "sum", "mean", "max")}
TRUE = {"last": -2, "sum": -10, "mean": -2, "max": -1}


def test_each_way_to_track_counts_repeated_steps_too(key):
    env = wrappers.track(wrappers.repeat_action(Reporting(), 2), **WAYS)
    metrics = jrl.evaluate("random", env=env, key=key, episodes=1, metrics=True)
    assert {name: x.item() for name, x in metrics.items()} == TRUE | {"return": 5, "length": 3}


def test_metrics_reach_histories_summaries_and_callbacks_and_are_no_divergence():
    points = []
    env = wrappers.track(wrappers.track(Reporting(), **WAYS), bad="last")
    results = sweep(env=env, seeds=2, callback=lambda _, point: points.append(point))
    for name, value in (TRUE | {"length": 5}).items():
        for metric in f"train_{name}", f"eval_{name}":
            np.testing.assert_allclose(results.history[metric], value, rtol=1e-6)
            assert points[0][metric] == results.history[metric][0, 0]
    assert results.summary("eval_sum")["iqm"].item() == -10
    assert not results.diverged


class Season(wrappers.Wrapper):
    """Counts episodes. The first is won, the next three are lost, and the rest are won."""

    def reset(self, env, key):
        obs, state = env.reset(key)
        return obs, wrappers.WrapperState(state, jnp.int32(0))

    def step(self, env, key, state, action):
        step, info = env.step_with_info(key, state.env_state, action)
        won = step.done & ((state.memory == 0) | (state.memory > 3))
        state = wrappers.WrapperState(step.state, state.memory + step.done)
        return step._replace(state=state), info | {"win_rate": won}


def test_a_rate_is_the_mean_over_the_episodes_since_the_point_before(key):
    env = wrappers.track(Season()(Endless()), win_rate="last")
    run = jrl.train(small_dqn(num_envs=1), env, key=key, steps=40, evaluations=2)
    assert run.history["train_win_rate"].tolist() == [0.25, 1]


def test_info_is_within_reach_in_a_loop_of_ones_own(key):
    env = jrl.make(Reporting())
    step, info = jax.jit(env.step_with_info)(key, env.reset(key)[1], 0)
    assert (len(step), info["sum"]) == (6, -3)
