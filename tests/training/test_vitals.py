"""The history's vital signs and the source of a NaN, against values worked out by hand."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.algorithms import OffPolicy
from jrl.regimes import Collector
from jrl.regimes.parts import blame
from jrl.regimes.parts.blame import Culprit, culprit_in
from jrl.regimes.parts.outcome import Outcome
from jrl.regimes.parts.tally import Tally
from jrl.spaces import Box, Discrete
from jrl.testing import Chain, Choice, Endless
from jrl.training.vitals import appraised, vitals
from jrl.updates.norms import grad_norm, norms_by_side
from tests.helpers import MEMORY, ONLINE, TINY, small, small_dqn, small_on_policy, small_team, sweep

KEY = jax.random.key(0)
NAN = np.float32("nan")
long = pytest.mark.long


def test_the_gap_is_the_predicted_value_less_the_discounted_return():
    run = jrl.train(small_dqn(), Chain(), key=KEY, steps=400, evaluations=4)
    value = run.algo.q_values(run.state, np.zeros((1, 1))).max()
    np.testing.assert_allclose(run.history["predicted_value"][-1], value, rtol=1e-5)
    realised = run.history["predicted_value"] - run.history["value_gap"]
    np.testing.assert_allclose(realised, 0.9**2, rtol=1e-5)
    assert not run.history["nan_source"].any()
    assert run.history["grad_norm"][-1] > 0
    assert not {"saturated_actions", "explained_variance"} & run.history.keys()


def ended(obs, **changes):
    one = jnp.ones(len(obs))
    return Outcome(one, obs, obs, 0 * one, 0 * one, None, 0 * one).replace(**changes)


def with_bias(state, bias):
    """Return a Q network whose hidden units ignore their input, and whose values are all 7."""
    params = jax.tree.map(np.zeros_like, state.learner.params)
    params["params"]["encoder"]["hidden_0"]["bias"] += bias
    params["params"]["head"]["bias"] += 7
    return state.replace(learner=state.learner.replace(params=params))


def test_dormant_units_are_counted_and_a_time_limit_is_bootstrapped():
    algo = small_dqn()
    # Of 16 units, three are dead, and one has under 2.5% of their mean activity of 0.75.
    bias = np.float32([-1, -1, 0, 0.01, 0.03] + [1.09] * 11)
    state = with_bias(algo.init(KEY, jrl.make(Endless()).spec, 1), bias)
    outcome = ended(jnp.ones((2, 1)), earned=jnp.array([4.0, 1.0]), discount=jnp.array([0.5, 0]))
    signs = jax.jit(vitals)(algo, state, outcome, jnp.ones(2))
    assert signs["dormant_units"] == 4 / 16
    assert signs["value_gap"] == ((7 - 4 - 0.5 * 7) + (7 - 1)) / 2


def test_an_outcome_counts_actions_at_bounds_until_the_episode_ends():
    box = Box(np.float32([-2, 0, 0]), np.float32([2, 100, np.inf]), (3,))
    spec = jrl.Spec(Box(-1, 1, (1,)), {"force": box, "gear": Discrete(2)})
    obs, no = jnp.zeros((2, 1)), jnp.zeros(2, bool)
    action = {"force": jnp.array([[1.99, 50, 1e6], [-2, 99.9, 0]]), "gear": jnp.ones(2, int)}
    step = jrl.Transition(obs, action, jnp.ones(2), obs + 1, no, no)

    @jax.jit
    def two_steps():
        outcome = Outcome.begin(0.5, spec, Collector(None, obs, None, None, jnp.zeros(2)))
        return outcome.after(spec, step, 0, no).after(spec, step, 1, jnp.array([False, True]))

    outcome = two_steps()
    np.testing.assert_allclose(outcome.at_bounds, [2 / 3, 1])
    assert (outcome.earned.tolist(), outcome.discount.tolist()) == ([1.5, 1], [0.25, 0.5])


def test_gradient_norms_are_those_before_the_clip():
    algo = small_dqn(optimizer=optax.sgd, learning_rate=1.0, max_grad_norm=1e-3)
    state = with_bias(algo.init(KEY, jrl.make(Endless()).spec, 1), 0)
    batch = jrl.Transition(np.ones((1, 1)), [0], [2.0], np.ones((1, 1)), [True])
    # Only the bias of the action's value has a gradient: that of (7 - 2) ** 2.
    assert algo.update(KEY, state, batch)[1]["grad_norm"] == 10


def test_norms_are_split_by_side_and_averaged_over_a_stack():
    three, four = np.float32([3]), np.float32([4])
    apart = {"encoder": {"actor": {"value": three}, "critic": four}, "value": 0 * four}
    assert norms_by_side({"params": apart}) == {"actor_grad_norm": 3, "critic_grad_norm": 4}
    shared = {"encoder": {"shared": three}, "policy": four, "value": 0 * four}
    assert norms_by_side({"params": shared}) == {"actor_grad_norm": 5, "critic_grad_norm": 3}
    assert grad_norm([np.float32([3, 0]), np.float32([4, 1])], is_stack=True) == 3


@pytest.mark.parametrize(
    ("bad", "culprit"),
    [
        ((), 0),
        (("reward",), Culprit.REWARD),
        (("reward", "next_obs"), Culprit.OBSERVATION),
        (("action", "reward", "next_obs"), Culprit.ACTOR),
        (("obs", "action", "reward", "next_obs"), Culprit.OBSERVATION),
    ],
)
def test_the_earliest_part_of_a_step_is_blamed(bad, culprit):
    names = "obs", "action", "reward", "next_obs"
    parts = (np.float32([1, NAN if name in bad else 1]) for name in names)
    assert jax.jit(blame.in_step)(jrl.Transition(*parts, None)) == culprit


def test_a_tally_keeps_the_first_culprit():
    metrics = {"loss": 1.0, "actor_grad_norm": 1.0, "critic_grad_norm": 1.0}
    tally = Tally.of((), metrics).add(metrics)
    assert tally.culprit == 0
    tally = tally.add(metrics | {"actor_grad_norm": np.inf}).add(dict.fromkeys(metrics, NAN))
    assert tally.blaming(jnp.int32(Culprit.REWARD)).culprit == Culprit.ACTOR


def test_a_history_from_before_there_were_sources_names_none():
    assert culprit_in({"diverged": [True]}) is None
    assert culprit_in({"diverged": [False, True, True], "nan_source": [NAN, NAN, 1]}) is None
    assert culprit_in({"diverged": [False, True, True], "nan_source": [NAN, 2, 1]}) == 2


def test_a_sweep_warns_where_the_first_nan_came_from():
    with pytest.warns(RuntimeWarning, match=r"seed=0 \(first in the env's reward\)"):
        sweep(env=jrl.make(Chain(), reward=np.inf), seeds=1)


def test_a_subclass_with_networks_of_its_own_is_not_appraised():
    class Own(jrl.DQN):
        def learn(self, key, state, batch): ...
        def policy(self, key, state, obs, carry, explore): ...

    assert appraised(Own(), None, None) is None


class Spoiled(Choice):
    """One observation in twenty is NaN from the start, and then so are the action and reward."""

    def reset_env(self, key, params):
        _, state = super().reset_env(key, params)
        state = state.replace(side=jnp.where(jax.random.uniform(key) < 0.05, jnp.nan, state.side))
        return self.get_obs(state), state


@long
@pytest.mark.parametrize(
    ("algo", "env", "culprit"),
    [
        (small_on_policy(), Spoiled(True), Culprit.OBSERVATION),
        (small(jrl.SAC, critic_learning_rate=1e30), "Pendulum-v1", Culprit.CRITIC),
        (small(jrl.SAC, actor_learning_rate=1e30), "Pendulum-v1", Culprit.ACTOR),
        (small_dqn(learning_rate=1e30), "gymnasium/CartPole-v1", Culprit.NETWORK),
    ],
)
def test_a_run_names_the_first_nan_and_not_what_it_spoiled(algo, env, culprit):
    history = jrl.train(algo, env, key=KEY, steps=800, evaluations=1).history
    assert history["diverged"][-1]
    assert culprit_in(history) == culprit


@long
def test_explained_variance_is_that_of_the_rollouts_targets():
    # With no look ahead and no discount, the targets are the rewards of one step.
    algo = small_on_policy(gamma=0.0, learning_rate=1e-20, n_steps=48)
    run = jrl.train(algo, Chain(), key=KEY, steps=192, evaluations=1)
    rewards, values = np.float32([0, 0, 1]), algo.values(run.state, [[0.0], [1.0], [2.0]])
    expected = 1 - np.var(rewards - values) / np.var(rewards)
    np.testing.assert_allclose(run.history["explained_variance"], expected, atol=1e-4)


@long
@pytest.mark.parametrize("name", ONLINE)
def test_every_algorithm_has_the_signs_that_apply(name):
    cls = ONLINE[name]
    has_actors = hasattr(cls, "actor_learning_rate")
    algo = small(cls) if has_actors else small_team(cls)
    continuous = has_actors or issubclass(cls, jrl.PPO)
    env = jrl.make("mpe/simple_spread", continuous_actions=continuous)
    env = env if cls.for_teams else Choice(continuous)
    history = jrl.train(algo, env, key=KEY, steps=256, evaluations=1, eval_episodes=4).history
    expected = {"predicted_value", "value_gap", "dormant_units"}
    both = {"actor_grad_norm", "critic_grad_norm", "saturated_actions"}
    expected |= both if continuous else {"grad_norm"}
    expected |= {"explained_variance"} if continuous and not issubclass(cls, OffPolicy) else set()
    assert all(np.isfinite(history[sign][-1]) for sign in expected)


@long
@pytest.mark.parametrize("cls", [jrl.MAPPO, jrl.IQL, jrl.VDN, jrl.MADDPG])
def test_a_teams_value_is_that_of_its_summed_rewards(cls):
    algo = (small if cls is jrl.MADDPG else small_team)(cls, gamma=0.0)
    env = jrl.make("mpe/simple_spread", continuous_actions=False)
    history = jrl.train(algo, env, key=KEY, steps=4_000, evaluations=1, eval_episodes=256).history
    assert abs(history["value_gap"][-1]) < 0.3 * abs(history["predicted_value"][-1])


class Dead(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.relu(nn.Dense(4, bias_init=lambda *_: jnp.array([-99.0, 9, 9, 9]))(x))


@long
@pytest.mark.parametrize(("encoder", "share"), [(Dead(), 0.25), (MEMORY, 0), (TINY, None)])
def test_any_encoder_has_a_share_of_dormant_units_on_a_host_env_too(encoder, share):
    algo = small_dqn(encoder=encoder)
    history = jrl.train(algo, "gymnasium/CartPole-v1", key=KEY, steps=64, evaluations=1).history
    assert 0 <= history["dormant_units"][-1] <= 0.5
    assert share is None or history["dormant_units"][-1] == pytest.approx(share, abs=0.1)
    assert history["predicted_value"][-1] - history["value_gap"][-1] > 5
