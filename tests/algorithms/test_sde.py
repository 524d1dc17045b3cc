"""State-dependent exploration."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.spaces import Box
from jrl.testing import Choice, check_contract
from tests.helpers import MEMORY, small, small_on_policy

SPEC = jrl.Spec(Box(-1.0, 1.0, (2,)), Box(-1.0, 1.0, (2,)))
SDE = {"use_sde": True, "sde_sample_freq": 3, "log_std_init": -2.0}
ALGOS = {"ppo": small_on_policy(**SDE), "sac": small(jrl.SAC, train_freq=4, **SDE)}
OBS = np.tile(np.float32([0.5, -1.0]), (4096, 1))


@pytest.mark.parametrize("name", ["ppo", pytest.param("sac", marks=pytest.mark.long)])
def test_noise_is_held_until_its_time_a_new_round_or_a_new_episode(name, key):
    algo, keys = ALGOS[name], iter(jax.random.split(key, 9))
    state = algo.init(key, SPEC, 100)

    def after(decision, state=state):
        return algo.act(next(keys), state, OBS, True, decision.carry)

    first = algo.act(next(keys), state, OBS, True)
    third = after(after(first))
    np.testing.assert_array_equal(third.action, first.action)
    reset = first._replace(carry=jax.tree.map(jnp.zeros_like, first.carry))
    for fresh in after(third), after(first, algo.advance(state, 4)), after(reset):
        assert np.mean(fresh.action == first.action) < 0.01
    assert algo.act(key, state, OBS).carry is None


def test_the_noise_has_the_deviation_that_the_log_probability_assumes(key):
    algo = ALGOS["ppo"]
    state = algo.init(key, SPEC, 100)
    layers = jrl.tree.by_path(state.learner.params)
    (kernel,) = (x for path, x in layers.items() if "actor" in path and "kernel" in path)
    std = np.exp(-2) * np.linalg.norm(np.maximum(OBS[0] @ kernel, 0))
    extras = algo.act(key, state, OBS, True).extras
    noise = extras["sample"] - algo.act(key, state, OBS).action
    np.testing.assert_allclose(noise.std(axis=0), std, rtol=0.05)
    by_hand = (-0.5 * (noise / std) ** 2 - np.log(std * np.sqrt(2 * np.pi))).sum(axis=1)
    np.testing.assert_allclose(extras["log_prob"], by_hand, atol=5e-3)


def test_it_needs_continuous_actions_and_no_memory():
    with pytest.raises(ValueError, match="use_sde needs continuous actions"):
        ALGOS["ppo"].check_spec(jrl.make(Choice()).spec)
    with pytest.raises(ValueError, match="use_sde excludes a recurrent"):
        jrl.SAC(use_sde=True, actor_encoder=MEMORY)


@pytest.mark.long
def test_the_warm_up_is_still_uniform(key):
    algo = ALGOS["sac"].replace(learning_starts=512, log_std_init=-5)
    run = jrl.train(algo, Choice(True), key=key, steps=512, evaluations=1, eval_episodes=1)
    box, actions = run.state.spec.action, run.replay.read(run.replay.draw(key, 512)[0]).action
    assert actions.std() == pytest.approx(float(np.mean(box.high - box.low)) / 12**0.5, rel=0.15)


@pytest.mark.long
@pytest.mark.parametrize(
    "algo", [ALGOS["ppo"].replace(target_kl=0.01), small(jrl.TQC, n_quantiles=5, **SDE)]
)
def test_it_keeps_the_contract(algo):
    check_contract(algo, Choice(True))
