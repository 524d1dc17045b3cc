import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from benchmarks.tolls import Convoy, Tolls
from jrl.addons import Lagrangian
from jrl.wrappers import keep_info
from tests.helpers import TINY, small, small_on_policy

SPEC = jrl.make(Tolls()).spec


def rollout(cost, reward=2.0):
    """Four envs, whose episodes of two steps have just ended."""
    ones, ends = jnp.ones((4, 2)), jnp.tile(jnp.array([False, True]), (4, 1))
    info = {"cost": cost * ones, "episode_cost": cost * ones.cumsum(axis=1)}
    return jrl.Transition(*[ones[..., None]] * 2, reward * ones, ones[..., None], ends, info=info)


def test_the_multiplier_follows_the_raw_cost_of_whole_episodes(key):
    addon = Lagrangian(limit=8, proportional_gain=2, integral_gain=10, encoder=TINY)
    algo = small_on_policy(addons=addon, normalize_rewards=True, normalize_observations=True)
    state, _ = algo.prepare(algo.init(key, SPEC, 80), rollout(5.0))
    # Episodes cost 10, a quarter too much, for a tenth of the run. A step earns 2 and costs 5.
    own = state.addons["lagrangian"]
    assert addon.multiplier(own) == pytest.approx((2 + 10 / 10) * 0.25 * 2 / 5)
    for _ in range(3):
        state, _ = algo.prepare(state, rollout(0.0))
    assert addon.multiplier(state.addons["lagrangian"]) == 0


def test_the_advantage_falls_by_the_priced_cost(key):
    addon = Lagrangian(limit=8, encoder=TINY)
    algo = small_on_policy(addons=addon, normalize_rewards=True, normalize_observations=True)
    state = jax.tree.map_with_path(
        lambda path, x: 0 * x if "params" in str(path) else x, algo.init(key, SPEC, 80)
    )
    state, rows = algo.prepare(state, rollout(5.0))
    net = 2 - addon.multiplier(state.addons["lagrangian"]) * 5
    expected = np.array([1 + 0.9 * 0.95, 1])
    np.testing.assert_allclose(rows.extras["target_cost"][:2], 5 * expected, rtol=1e-5)
    advantage = rows.extras["advantage"][:2] * state.rewards.scale
    np.testing.assert_allclose(advantage, net * expected, rtol=1e-5)


def test_an_env_that_keeps_no_cost_is_refused(key):
    with pytest.raises(ValueError, match="keep_info"):
        jrl.train(small(jrl.SAC, addons=Lagrangian(limit=1)), Tolls(), key=key, steps=100)


@pytest.mark.long
@pytest.mark.parametrize(
    ("cls", "env", "steps", "pay", "price"),
    [
        (jrl.PPO, Tolls, 300_000, 1, 1),
        (jrl.PPO, Tolls, 300_000, 100, 0.01),
        (jrl.SAC, Tolls, 20_000, 1, 1),
        (jrl.MAPPO, Convoy, 300_000, 1, 1),
    ],
)
def test_the_policy_ends_near_the_known_optimum_at_any_scale(cls, env, steps, pay, price):
    options = {} if pay == 1 else {"normalize_rewards": True}
    algo = cls(addons=Lagrangian(limit=2.25 * price), **options)
    env = keep_info(jrl.make(env(), pay=pay, price=price), "cost")
    results = jrl.sweep(algo, env, steps=steps, seeds=4, evaluations=4, eval_episodes=2_000)
    last = results.history.isel(step=-1).mean()
    # The limit is on exploring episodes.
    assert float(last["train_cost"]) == pytest.approx(2.25 * price, rel=0.1)
    assert float(last["eval_cost"]) < 1.1 * 2.25 * price
    assert float(last["eval_return"]) == pytest.approx(3.75 * pay, rel=0.1)
