import jax
import jax.numpy as jnp
import pytest

import jrl
from jrl.addons import RND
from jrl.algorithms import Context
from jrl.testing import Choice
from tests.helpers import TINY, assert_same, small_dqn


def test_the_bonus_is_its_scale_at_first_and_then_only_for_what_is_new(key):
    def arriving(at):
        obs, zeros = jnp.asarray(at)[:, None], jnp.zeros(len(at))
        return jrl.Transition(obs, zeros.astype(int), zeros, obs, zeros).clean()

    def bonus(state, at):
        return addon.reward(Context(algo, state, state.addons["rnd"]), arriving(at))

    addon, known = RND(scale=3, learning_rate=1e-2, encoder=TINY), [-1.0, 1.0]
    algo = small_dqn(addons=addon)
    state = algo.observe(algo.init(key, jrl.make(Choice()).spec, 9), arriving(known))
    assert jnp.sqrt(jnp.mean(bonus(state, known) ** 2)) == pytest.approx(3, rel=1e-3)
    later = jax.lax.fori_loop(0, 300, lambda _, x: algo.update(key, x, arriving(known))[0], state)
    assert bonus(later, known).max() < 1e-3 < 1 < bonus(later, [6.0])[0]
    assert_same(later.addons["rnd"].random, state.addons["rnd"].random)


@pytest.mark.long
def test_evaluations_move_none_of_its_state(key):
    algo = small_dqn(addons=RND(encoder=TINY))
    runs = [jrl.train(algo, Choice(), key=key, steps=400, evaluations=n) for n in (1, 7)]
    assert_same(runs[0].state, runs[1].state)


@pytest.mark.long
def test_dqn_finds_the_prize_of_deep_sea():
    env = jrl.make("DeepSea-bsuite", size=20)
    results = jrl.sweep(jrl.DQN(addons=RND()), env, steps=200_000, seeds=8, eval_episodes=1)
    assert (results.history["eval_return"].isel(step=-1) > 0.9).sum() >= 7
