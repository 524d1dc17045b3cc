import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jrl
from jrl import wrappers
from jrl.envs.env import wrappers_of
from jrl.experiments.planning.design import Design
from jrl.settings import Fraction
from jrl.spaces import Discrete, zeros
from jrl.spaces.readings import channels_first
from jrl.storage.description import describe, difference
from jrl.storage.rebuilding import rebuild
from jrl.testing import Endless, check_contract
from tests.helpers import Counting, Forbidden, assert_same, small_dqn
from tests.team_envs import Mimic


def play(env, steps, key=None):
    """Return the first observation, and the `Step` and `info` of each step with action 0."""

    def step(state, key):
        step, info = env.step_with_info(key, state, zeros(env.spec.action))
        return step.state, (step, info)

    keys = jax.random.split(jax.random.key(0) if key is None else key, 1 + steps)
    obs, state = env.reset(keys[0])
    return obs, *jax.lax.scan(step, state, keys[1:])[1]


def counting(limit):
    return jrl.make(Counting(), max_steps_in_episode=limit)


def test_frames_are_oldest_first_and_a_reset_repeats_its_first():
    first, steps, _ = play(wrappers.stack_frames(counting(2), 3), 3)
    assert first.tolist() == [0, 0, 0]
    assert steps.next_obs.tolist() == [[0, 0, 1], [0, 1, 2], [0, 0, 1]]
    assert steps.obs.tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 1]]


class Film(Counting):
    def get_obs(self, state, params=None, key=None):
        return jnp.zeros((2, 8, 8)) + jnp.array([state.time, -1.0])[:, None, None]

    def observation_space(self, params):
        return jrl.spaces.Box(-1, np.array([5, -1]).reshape(2, 1, 1), (2, 8, 8))


def test_a_picture_whose_channels_come_first_is_stacked_along_them(key):
    env = wrappers.stack_frames(Film(), 3)
    obs = env.step(key, env.reset(key)[1], 0).obs
    assert obs.shape == env.spec.observation.shape == (6, 8, 8)
    assert obs[:, 0, 0].tolist() == [0, -1, 0, -1, 1, -1]
    assert np.ravel(env.spec.observation.high[:, 0, 0]).tolist() == [5, -1] * 3
    assert channels_first(env.spec.observation)


def test_stacked_spaces_keep_their_kind_their_bounds_and_their_masks():
    def stacked(env):
        return wrappers.stack_frames(env, 2).spec.observation

    assert stacked("FrozenLake-misc") == Discrete(16, (2,))
    assert stacked("Breakout-MinAtar").shape == (10, 10, 8)
    assert stacked("Pendulum-v1").high.tolist() == [1, 1, 8] * 2
    assert [space.shape for space in stacked(Forbidden()).values()] == [(3,), (2,)]
    view = stacked("kuhn_poker")["agents"]["first"]
    assert (view["observation"].shape, view["action_mask"].shape) == ((1, 14), (1, 3))
    assert stacked(Mimic("per_agent"))["state"]["wide"].shape == (2, 2)


@settings(max_examples=5)
@given(times=st.integers(1, 4), limit=st.integers(1, 7))
def test_repeats_sum_their_rewards_and_stop_at_the_end(times, limit):
    count = -(-limit // times)
    _, steps, _ = play(wrappers.repeat_action(counting(limit), times), count)
    assert steps.reward.tolist() == [times] * (count - 1) + [limit - times * (count - 1)]
    assert steps.truncated.tolist() == [False] * (count - 1) + [True]
    assert (steps.next_obs[-1], steps.obs[-1]) == (limit, 0)


def test_a_finite_horizon_ends_for_good():
    assert play(wrappers.finite_horizon(counting(2)), 2)[1].terminated.tolist() == [False, True]


def test_maps_apply_to_each_agent_and_leave_masks_and_the_world_state_alone():
    def both(obs):
        return jnp.concatenate([obs, obs.sum(keepdims=True) * 3])

    obs = play(wrappers.map_observation(Forbidden(), both), 1)[0]
    assert abs(obs["observation"]).tolist() == [1, 3]
    assert obs["action_mask"].tolist() == [0, 1, 1]
    team = wrappers.map_reward(wrappers.map_observation(Mimic("shared"), both), lambda r: 7)
    obs, steps, _ = play(team, 1)
    assert abs(obs["agents"]["wide"]).tolist() == [[1, 3]] * 2
    assert (obs["state"].shape, steps.reward["wide"].tolist()) == ((1,), [[7, 7]])


class Showing(Endless):
    """The first observation shows the reward that the episode will pay."""

    def reset_env(self, key, params):
        return jnp.full(1, params.reward), super().reset_env(key, params)[1]


@pytest.mark.parametrize(
    "randomized",
    [
        lambda env: wrappers.randomize(env, reward=[2, "4"]),
        lambda env: wrappers.randomize(
            env, lambda key, params: params.replace(reward=2 + 2 * jax.random.uniform(key))
        ),
    ],
)
def test_params_are_drawn_for_each_episode_and_its_reset_sees_them(randomized):
    first, steps, _ = play(randomized(Showing()).replace(max_steps_in_episode=2), 400)
    rewards = steps.reward.reshape(200, 2)
    np.testing.assert_array_equal(rewards[:, 0], rewards[:, 1])
    np.testing.assert_array_equal(rewards[:, 0], [*first, *steps.obs[1:-1:2, 0]])
    assert (rewards.mean(), rewards.std()) == pytest.approx((3, 3**-0.5), abs=0.1)


def test_a_whole_number_is_drawn_with_both_ends(key):
    env = wrappers.randomize(Endless(), max_steps_in_episode=(1, 3))
    assert set(jrl.evaluate("random", env=env, key=key).tolist()) == {1, 2, 3}


def test_params_stay_open_to_vmap_and_to_grids_over_constructor_arguments():
    def second_reward(reward):
        return play(wrappers.repeat_action(jrl.make(Endless(), reward=reward), 2), 1)[1].reward

    assert jax.vmap(second_reward)(jnp.array([1.0, 5.0])).tolist() == [[2], [10]]
    env = wrappers.stack_frames("DeepSea-bsuite", 2)
    point = Design.create(small_dqn(), env, {"env_size": [3]}, 1, 100, 1, 1).point(0)
    assert (point.env.spec.observation.shape, point.env.params.max_steps_in_episode) == ((3, 6), 3)


class Sticky(wrappers.Wrapper):
    chance: Fraction = 0.25

    def reset(self, env, key):
        obs, state = env.reset(key)
        return obs, wrappers.WrapperState(state, jnp.int32(0))

    def step(self, env, key, state, action):
        key, coin = jax.random.split(key)
        action = jnp.where(jax.random.bernoulli(coin, self.chance), state.memory, action)
        step, info = env.step_with_info(key, state.env_state, action)
        return step._replace(state=wrappers.WrapperState(step.state, action)), info


def built_in():
    env = wrappers.randomize(wrappers.stack_frames("CartPole-v1", 2), gravity=(1.6, 9.8))
    return wrappers.track(wrappers.finite_horizon(wrappers.repeat_action(env, 2)), discount="mean")


def with_own_code():
    env = wrappers.map_reward(wrappers.map_observation(built_in(), jnp.tanh), jnp.sign)
    return Sticky(chance=0.1)(env)


@pytest.mark.long
def test_all_wrappers_together_keep_the_contract():
    check_contract(small_dqn(), with_own_code())


@pytest.mark.filterwarnings("error")
def test_wrappers_come_back_from_a_description_and_own_code_is_asked_for():
    stored = describe(small_dqn(), built_in())
    assert jax.tree.structure(rebuild(stored, {})[1]) == jax.tree.structure(built_in())
    stored = describe(small_dqn(), wrappers.stack_frames(Endless(), 3))
    assert rebuild(stored, {"env": Endless()})[1].spec.observation.shape == (3,)
    with pytest.raises(UserWarning, match=r"wrappers\.0\.frames is 3 there and 2 here"):
        rebuild(stored, {"env": wrappers.stack_frames(Endless(), 2)})
    assert "wrappers" in difference(stored, small_dqn(), jrl.make(Endless()))
    stored = describe(small_dqn(), with_own_code())
    with pytest.raises(ValueError, match="wrapped in MapObservation and MapReward and Sticky"):
        rebuild(stored, {"env": "CartPole-v1"})
    assert_same(rebuild(stored, {"env": with_own_code()})[1], with_own_code())
    assert wrappers_of(rebuild(stored, {"env": with_own_code()})[1])[-1] == Sticky(chance=0.1)


def test_an_exported_policy_says_what_it_expects(tmp_path, key):
    env, algo = wrappers.stack_frames("CartPole-v1", 3), small_dqn()
    run = jrl.Run(algo, env, key, algo.init(key, env.spec, 1), {}, None, None, 0)
    jrl.export(tmp_path / "policy", run)
    name = jax.export.deserialize((tmp_path / "policy").read_bytes()).fun_name
    assert "CartPole-v1 then StackFrames(frames=3), with observations (12,)" in name


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: wrappers.stack_frames(env, 0), "frames must be at least 1"),
        (lambda env: wrappers.map_reward(env, 2), "must be a function"),
        (lambda env: wrappers.map_reward(env, lambda r: jnp.ones(2)), r"reward has shape \(2,\)"),
        (lambda env: wrappers.randomize(env), "either ranges"),
        (lambda env: wrappers.randomize(env, gravty=(1, 2)), "Did you mean 'gravity'"),
        (lambda env: wrappers.randomize(env, gravity=(2, 1)), "must be finite and rise"),
        (lambda env: wrappers.randomize(env, gravity=2), r"must be \(low, high\)"),
        (lambda env: wrappers.track(env, success="last"), "'success'. Choose from: discount"),
        (lambda env: wrappers.track(env, discount="total"), "Choose from: last, sum"),
        (lambda env: wrappers.track(env, length="last"), "its own eval_length"),
    ],
)
def test_a_bad_wrapper_is_refused_with_the_cause(wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap("CartPole-v1")
