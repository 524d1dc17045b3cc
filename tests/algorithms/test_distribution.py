"""`algo.distribution` is what `act` draws from."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.distributions.objects import Squashed
from jrl.spaces import Box, zeros
from jrl.testing import Choice
from tests.helpers import Forbidden, small, small_dqn


def test_a_q_learner_spreads_epsilon_over_the_allowed_actions(key):
    env, algo = jrl.make(Forbidden()), small_dqn(exploration_initial_eps=0.3)
    state, obs = algo.init(key, env.spec, 100), jax.vmap(env.reset)(jax.random.split(key, 4))[0]
    best = algo.act(key, state, obs).action
    expected = np.where(np.arange(3)[None] == np.asarray(best)[:, None], 0.85, [[0, 0.15, 0.15]])
    np.testing.assert_allclose(algo.distribution(state, obs).probs, expected, atol=1e-6)


def test_the_field_of_the_same_name_still_reads_as_its_value():
    assert not jrl.DQN().distribution
    assert jrl.Rainbow().distribution == "categorical"
    assert jrl.DQN(distribution=jrl.Rainbow().distribution) == jrl.DQN(distribution="categorical")
    assert jrl.DQN() != jrl.DQN(distribution="quantile")


def test_a_squashed_gaussian_has_the_density_and_entropy_of_scipys():
    def density(y):
        return stats.norm(0.7, 0.9).pdf(np.arctanh(y)) / (1 - y**2)

    policy = Squashed(Box(-2, 2, (1,)), jnp.array([0.7]), jnp.log(jnp.array([0.9])))
    entropy = integrate.quad(lambda y: -density(y) * np.log(density(y)), -1, 1)[0]
    assert policy.entropy() == pytest.approx(entropy, abs=1e-4)
    assert np.exp(policy.log_prob(jnp.array([-0.4]))) == pytest.approx(density(-0.4), rel=1e-5)
    assert np.isfinite(policy.log_prob(policy.to_sample(jnp.array([2.0]))))


def test_a_continuous_policy_has_no_probs_and_leaves_a_jitted_function(key):
    algo = small(jrl.SAC)
    policy = jax.jit(algo.distribution)(
        algo.init(key, jrl.make(Choice(True)).spec, 9), np.ones((2, 1))
    )
    assert policy.entropy().shape == (2,)
    with pytest.raises(AttributeError, match="density"):
        _ = policy.probs


NORMALIZED = {"normalize_observations": True}


@pytest.mark.long
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_exploring_actions_follow_the_distribution(name, continuous, key):
    algo, draws = ALGORITHMS[name](**{} if name == "alphazero" else NORMALIZED), 4_000
    if continuous and (hasattr(algo, "epsilon") or name in ("alphazero", "mmd")):
        pytest.skip("Q-learners and games need discrete actions")
    if algo.for_teams:
        spec = jrl.make("mpe/simple_speaker_listener", continuous_actions=continuous).spec
    else:
        spec = jrl.make("Pendulum-v1" if continuous else "Acrobot-v1").spec
    state = algo.advance(algo.init(key, spec, 100), 10)
    obs = jax.tree.map(lambda x: x + 3, zeros(spec.observation, draws))
    acted, policy = algo.act(key, state, obs, explore=True).action, algo.distribution(state, obs)
    for action, own in [(acted[g], policy[g]) for g in spec.groups] or [(acted, policy)]:
        if continuous:
            drawn = own.to_action(own.sample(jax.random.key(1)))
            assert stats.ks_2samp(*(x.reshape(draws, -1)[:, 0] for x in (action, drawn)))[1] > 1e-3
        elif not getattr(algo, "noisy", False):
            shares = jax.nn.one_hot(action, own.probs.shape[-1]).mean(axis=0)
            np.testing.assert_allclose(shares, own.probs[0], atol=0.03)
