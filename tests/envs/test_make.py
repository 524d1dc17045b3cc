from functools import partial

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces as gym
from gymnax.environments import spaces
from gymnax.wrappers import FlattenObservationWrapper

import jrl
from jrl.envs.env import recipe_of
from jrl.experiments.planning.design import Design
from jrl.spaces import Discrete, zeros
from jrl.spaces.definitions import show
from jrl.testing import Endless
from tests.helpers import Counting, Forbidden


def test_keywords_reach_the_constructor_and_the_params():
    env = jrl.make("catch-BSUITE", rows=6.0, max_steps_in_episode="2e1")
    assert env.spec.observation.shape == (6, 5)
    assert env.params.max_steps_in_episode == 20


def test_every_way_to_name_an_env_gives_the_same_pytree():
    source, params = gymnax.make("CartPole-v1")
    ways = ["CartPole-v1"], [source], [source, params], [(source, params)], [jrl.make(source)]
    assert len({jax.tree.structure(jrl.make(*way)) for way in ways}) == 1


def test_dtypes_are_the_real_ones_not_the_declared():
    assert jrl.make("Catch-bsuite").spec.observation.dtype == np.float32
    assert jrl.make("FourRooms-misc").spec.observation.dtype == np.int32
    assert jrl.make("FrozenLake-misc").spec.observation == Discrete(16)


def test_bounds_follow_traced_params():
    bound = jax.vmap(lambda x: jrl.make("Pendulum-v1", max_torque=x).spec.action.high)
    np.testing.assert_array_equal(bound(jnp.array([1.0, 3.0])), [1, 3])
    assert jrl.make("Pendulum-v1").replace(max_torque=5).spec.action.high == 5


def test_next_obs_is_the_one_before_the_reset(key):
    env = jrl.make(Counting(), max_steps_in_episode=1)
    step = env.step(key, env.reset(key)[1], 0)
    assert (step.obs, step.next_obs, step.terminated, step.truncated) == (0, 1, False, True)


def test_wrappers_are_not_bypassed(key):
    env = jrl.make(FlattenObservationWrapper(gymnax.make("Catch-bsuite")[0]))
    assert env.step(key, env.reset(key)[1], 0).next_obs.shape == (50,)


BONUS = np.zeros(1)


def shaping():
    return 0.0


class Paying(Endless):
    def __init__(self, wage):
        super().__init__()
        self.wage = wage

    def outcome(self, state, action):
        return self.wage + shaping() + jnp.asarray(BONUS)[0], False


@jax.jit
def first_reward(env):
    key = jax.random.key(0)
    return env.step(key, env.reset(key)[1], 0).reward


def test_an_edited_attribute_counts_from_then_on_and_for_that_env_alone():
    source = Paying(1.0)
    before = jrl.make(source)
    source.wage = 2.0
    rewards = [first_reward(env) for env in (jrl.make(source), jrl.make(Paying(1.0)), before)]
    assert rewards == [2, 1, 1]


def test_an_edited_helper_or_global_counts_and_nothing_else_compiles_again(monkeypatch):
    source = Paying(3.0)
    assert first_reward(jrl.make(source)) == 3
    assert jax.tree.structure(jrl.make(Paying(3.0), reward=2)) == jax.tree.structure(
        jrl.make(source)
    )
    monkeypatch.setitem(globals(), "shaping", lambda: 10.0)
    assert first_reward(jrl.make(source)) == 13
    monkeypatch.setitem(globals(), "BONUS", np.full(1, 100.0))
    assert first_reward(jrl.make(source)) == 113


def test_a_constructor_argument_of_a_users_env_may_be_traced():
    rewards = jax.vmap(lambda wage: first_reward(jrl.make(Paying(wage))))(jnp.array([4.0, 5.0]))
    assert rewards.tolist() == [4, 5]


class WrongShape(Endless):
    def observation_space(self, params):
        return spaces.Box(0, 1, (3,))


class WrongMask(Forbidden):
    def action_space(self, params):
        return spaces.Discrete(4)


class FourValues(Endless):
    def step(self, *args):
        return super().step(*args)[:4]


@pytest.mark.parametrize(
    ("env", "changes", "message"),
    [
        ("CartPole-v0", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'"),
        ("CartPole-v1", {"gravity": "low"}, "gravity must be a number"),
        ("CartPole-v1", {"max_steps_in_episode": 0}, "at least 1"),
        ("CartPole-v1", {"params": {"gravity": 1}}, r"pass \*\*{'gravity': 1}"),
        (Endless, {}, r"Pass an instance, Endless\(\)"),
        (42, {}, "has no reset"),
        (WrongShape(), {}, r"shape \(3,\), but returns \(1,\)"),
        (WrongMask(), {}, r"action_mask of shape \(3,\).*Discrete\(4\)"),
        (FourValues(), {}, "as in gymnax 1.1"),
    ],
)
def test_a_bad_env_is_refused_with_the_cause(env, changes, message):
    with pytest.raises(ValueError, match=message):
        jrl.make(env, **changes)


def test_params_that_were_left_alone_follow_a_new_constructor_argument():
    def params(env, **changes):
        return jrl.make(env, **changes).params

    assert params(jrl.make("DeepSea-bsuite"), size=12).max_steps_in_episode == 12
    assert params(jrl.make("FrozenLake-misc"), map_name="8x8").max_steps_in_episode == 200
    chosen = params(
        jrl.make("DeepSea-bsuite", max_steps_in_episode=5, deterministic=False), size=12
    )
    assert (chosen.max_steps_in_episode, chosen.deterministic) == (5, False)
    at_its_default = jrl.make("DeepSea-bsuite").replace(max_steps_in_episode=8)
    assert params(at_its_default, size=12).max_steps_in_episode == 8


@pytest.fixture(scope="module")
def registered():
    gymnax.register("Wages-v0", lambda bonus=0: Paying(5.0 + bonus))
    gymnax.register("Wages-v1", Paying)
    gymnax.register("Wages-v2", lambda level, **ignored: Paying(level))
    gymnax.register("Catch-v7", partial(type(gymnax.make("Catch-bsuite")[0]), rows=7))
    yield
    for name in "Wages-v0", "Wages-v1", "Wages-v2", "Catch-v7":
        gymnax.registered_envs.remove(name)


def test_a_registered_factory_takes_its_own_keywords_beside_the_params(registered):
    assert first_reward(jrl.make("wages-v0", bonus=2, reward=10)) == 70
    assert first_reward(jrl.make("Wages-v1", wage=3.0, reward=10)) == 30
    assert recipe_of(jrl.make("Wages-v0", bonus=0)) == ("Wages-v0", {})
    assert recipe_of(jrl.make("Catch-v7", rows=10)) == ("Catch-v7", {"rows": 10})
    design = Design.create(jrl.DQN(), "Wages-v0", {"env_bonus": [1, 2]}, 1, 100, 1, 1)
    assert [first_reward(design.point(index).env) for index in range(2)] == [6, 7]
    with pytest.raises(ValueError, match="Unknown Wages-v0 argument 'bonsu'"):
        jrl.make("Wages-v0", bonsu=2)
    assert first_reward(jrl.make("Wages-v2", level=3.0, reward=10)) == 30
    with pytest.raises(ValueError, match="Unknown Wages-v2 argument 'rewrd'"):
        jrl.make("Wages-v2", level=3.0, rewrd=10)


@pytest.mark.parametrize(
    ("name", "is_end"),
    [
        ("BernoulliBandit-misc", True),
        ("GaussianBandit-misc", True),
        ("DiscountingChain-bsuite", True),
        ("MetaMaze-misc", True),
        ("PointRobot-misc", True),
        ("Pendulum-v1", False),
    ],
)
@jax.numpy_rank_promotion("allow")
def test_the_time_limit_is_an_end_where_the_observation_tells_the_time(name, is_end, key):
    env = jrl.make(name, max_steps_in_episode=2)
    first = env.step(key, env.reset(key)[1], zeros(env.spec.action))
    second = env.step(key, first.state, zeros(env.spec.action))
    assert (first.terminated, second.terminated, second.truncated) == (False, is_end, True)


class Declared(Endless):
    def __init__(self, action=None, observation=None):
        super().__init__()
        self.spaces = (
            spaces.Discrete(2) if action is None else action,
            observation or spaces.Box(0, 1, (1,)),
        )

    def action_space(self, params):
        return self.spaces[0]

    def observation_space(self, params):
        return self.spaces[1]


@pytest.mark.parametrize(
    ("declared", "read"),
    [
        (gym.Discrete(3, start=-1), "Discrete(3, start=-1)"),
        (gym.MultiBinary(4), "MultiBinary(4)"),
        (gym.MultiBinary([2, 3]), "MultiBinary(6)"),
        (gym.MultiDiscrete([2, 3]), "MultiDiscrete([2, 3])"),
        (gym.MultiDiscrete([2, 3], start=[1, -1]), "MultiDiscrete([2, 3], start=[1, -1])"),
        (spaces.Box(0, 5, (2,), jnp.int32), "Box(0, 5, (2,), int32)"),
        (gym.Box(0, np.inf, (2,), np.int64), "Box(0, inf, (2,), int32)"),
        (gym.Tuple([gym.Discrete(2), gym.Box(0, 1, (1,))]), "(Discrete(2), Box(0, 1, (1,)))"),
    ],
)
def test_an_action_space_is_read_as_declared(declared, read):
    assert show(jrl.make(Declared(declared)).spec.action) == read


@pytest.mark.parametrize(
    ("declared", "message"), [(gym.Text(3), "has a Text space"), (gym.Dict(), "nothing to choose")]
)
def test_a_space_that_nothing_can_play_is_refused_by_name(declared, message):
    with pytest.raises(ValueError, match=message):
        jrl.make(Declared(declared))


def test_observed_bits_are_a_box():
    space = jrl.make(Declared(observation=gym.MultiBinary(1))).spec.observation
    assert (space.low, space.high, space.shape) == (0, 1, (1,))


def test_cooperative_is_refused_where_it_would_be_ignored():
    with pytest.raises(ValueError, match="cooperative is for JaxMARL and PettingZoo"):
        jrl.make(lambda: jrl.make("CartPole-v1").source, cooperative=True)
