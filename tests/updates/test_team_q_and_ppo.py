import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.networks import MonotonicMixer
from jrl.spaces import Discrete, MultiDiscrete
from jrl.updates import Learner, PPOBatch, mixed_q_update, sequential_ppo_update, stacked
from tests.helpers import assert_close

SGD = optax.sgd(1.0)
TABLE = {"q": jnp.array([[1.0, 2.0, 9.0], [3.0, 0.0, 1.0]]), "weights": jnp.array([1.0, 2.0])}


def mixed_step(mixer, double=False, **more):
    views = {
        "a": {"observation": np.zeros((1, 2)), "action_mask": np.array([[[1, 1, 0], [1, 1, 1]]])}
    }
    obs = {"agents": views}
    batch = jrl.Transition(obs, {"a": [[0, 2]]}, {"a": [[1.0, 2.0]]}, obs | more, [False])
    learner = Learner.create(TABLE, SGD)
    learner = learner.replace(
        target_params=TABLE | {"q": jnp.array([[5.0, 4.0, 9.0], [6.0, 0, 0]])}
    )
    options = {"mixer": mixer, "optimizer": SGD, "gamma": 0.5, "double": double}
    return mixed_q_update(learner, batch, apply=lambda p, _: {"a": p["q"][None]}, **options)


def weighted(params, values, obs):
    return values @ params["weights"]


def test_the_mixed_error_and_its_gradient():
    # The target is 3 + (5 + 2 * 6) / 2 = 11.5, and the value 1 + 2 * 1 = 3.
    learner, metrics = mixed_step(weighted)
    assert_close(metrics["td_error"], 8.5)
    assert_close(learner.params["q"] - TABLE["q"], np.array([[17, 0, 0], [0, 0, 34]]))
    assert_close(learner.params["weights"] - TABLE["weights"], 17)


def test_double_q_lets_the_online_values_choose():
    assert_close(mixed_step(weighted, double=True)[1]["td_error"], 8.0)


def test_a_dead_agent_gives_the_mixer_nothing():
    assert_close(mixed_step(weighted, alive={"a": np.array([[True, False]])})[1]["td_error"], 2.5)


def test_with_no_mixer_each_agent_has_its_own_target():
    assert_close(mixed_step(None)[1]["loss"], (1 + 2.5 - 1) ** 2 + (2 + 3 - 1) ** 2)


@given(st.integers(0, 2**31 - 1))
def test_the_mixer_never_falls_as_a_value_rises(seed):
    assert (slopes(jax.random.key(seed)) >= 0).all()


@jax.jit
def slopes(key):
    mixer, (values, state) = MonotonicMixer(4, 4), 5 * jax.random.normal(key, (2, 16, 3))
    params = mixer.init(key, values, state)
    return jax.grad(lambda values: mixer.apply(params, values, state).sum())(values)


def turns(order, alive=None, ratio=1):
    """Return the second group's step. The first begins its turn at this `ratio` to the rollout."""
    spaces = {"first": MultiDiscrete((2, 2), (2,)), "second": Discrete(2)}
    one = np.ones((1, 1), np.float32)
    batch = {
        "first": PPOBatch(one, np.zeros((1, 1, 2), int), np.log(one / 4 / ratio), one, one),
        "second": PPOBatch(one, np.zeros((1, 1), int), np.log(one / 2), one, one),
    }
    learners = {
        group: Learner.create(jnp.zeros((1, size)), stacked(SGD), target=False)
        for group, size in {"first": 4, "second": 2}.items()
    }
    moved, _ = sequential_ppo_update(
        jax.random.key(0),
        learners,
        batch,
        order,
        actors=dict.fromkeys(spaces, lambda params, obs: params[None]),
        spaces=spaces,
        optimizer=SGD,
        normalize_advantage=False,
        alive=alive,
    )
    return moved["second"].params[0]


# The first's step takes each of its two entries from a half to the sigmoid of 1.
GAIN = (2 / (1 + np.exp(-1))) ** 2


@pytest.mark.parametrize(
    ("order", "alive", "factor"),
    [([0, 1], None, GAIN), ([1, 0], None, 1), ([0, 1], {"first": [[0]], "second": [[1]]}, 1)],
)
def test_a_living_agents_ratio_multiplies_the_advantages_of_those_after_it(order, alive, factor):
    assert_close(turns(order, alive), factor * np.array([0.5, -0.5]))


def test_an_agents_ratio_is_to_its_policy_before_the_turn():
    # At 6 times the rollout's probability the first is past its clip, and stays as it is.
    assert_close(turns([0, 1], ratio=6), np.array([0.5, -0.5]))
