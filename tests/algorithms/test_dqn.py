from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.testing import Chain, Choice, Endless
from tests.helpers import Forbidden, assert_same, small_dqn


def train(algo, env, steps=6_000):
    return jrl.train(algo, env, key=jax.random.key(0), steps=steps, evaluations=2)


def with_head_bias(state, bias):
    """Make Q equal to `bias` everywhere."""
    params = jax.tree.map(jnp.zeros_like, state.learner.params)
    params["params"]["head"]["bias"] = jnp.array(bias, jnp.float32)
    return state.replace(learner=state.learner.replace(params=params))


BATCH = jrl.Transition([[1.0], [-1.0]], [0, 1], [5.0, -3.0], [[1.0], [1.0]], [False, True])


@pytest.mark.parametrize("n_step", [1, 3])
def test_time_limit_does_not_stop_bootstrapping(n_step):
    algo = small_dqn(n_step=n_step)
    q = algo.q_values(train(algo, Endless(), steps=12_000).state, [[1.0]])
    np.testing.assert_allclose(q, 10, atol=0.1)


def test_termination_stops_bootstrapping_with_every_option_on():
    algo = small_dqn(
        n_step=2, dueling=True, double=False, loss="huber", optimizer=optax.adamw, tau=1.0,
        target_update_interval=100, train_freq=2, gradient_steps=3, max_grad_norm=None,
    )  # fmt: skip
    q = algo.q_values(train(algo, Chain()).state, [[0.0], [1.0], [2.0]])
    np.testing.assert_allclose(q, [[0.81] * 2, [0.9] * 2, [1.0] * 2], atol=0.02)


def test_a_users_module_and_built_optimizer_learn_which_action_pays():
    encoder = nn.Sequential([nn.Dense(8), nn.tanh])
    algo = small_dqn(encoder=encoder, optimizer=optax.adam(3e-3), learning_rate=None)
    run = train(algo, Choice())
    np.testing.assert_allclose(algo.q_values(run.state, [[-1], [1]]), np.eye(2), atol=0.03)
    assert run.history["eval_return"][-1] == 1


def test_a_masked_action_is_never_taken_in_a_run():
    run = train(small_dqn(), Forbidden())
    assert run.history["train_return"].max() <= 1
    assert run.history["eval_return"][-1] == 1


@pytest.mark.parametrize(("epsilon", "share_of_2"), [(0.0, 0.0), (0.5, 0.25), (1.0, 0.5)])
def test_exploration_is_uniform_over_the_allowed_actions(key, epsilon, share_of_2):
    algo = small_dqn(exploration_initial_eps=epsilon)
    state = with_head_bias(algo.init(key, jrl.make(Forbidden()).spec, steps=100), [2, 1, 1])
    obs = {"observation": np.zeros((4000, 1)), "action_mask": np.tile([0, 1, 1], (4000, 1))}
    action = algo.act(key, state, obs, explore=True).action
    assert (action != 0).all()
    assert (action == 2).mean() == pytest.approx(share_of_2, abs=0.03)
    assert (algo.act(key, state, obs).action == 1).all()


def test_epsilon_falls_then_stays_at_its_end_past_2_to_the_31(key):
    algo = small_dqn(exploration_fraction=0.5, exploration_final_eps=0.2)
    state = algo.init(key, jrl.make(Choice()).spec, steps=1000)
    assert algo.epsilon(algo.advance(state, 250)) == pytest.approx(0.6)
    for count in range(1, 6):
        state = algo.advance(state, 2**30)
        assert int(state.clock) == count * 2**30
        assert algo.epsilon(state) == pytest.approx(0.2)


@pytest.mark.parametrize(("interval", "stride"), [(500, 16), (501, 10)])
def test_the_target_is_copied_about_every_interval(key, interval, stride):
    algo = small_dqn(target_update_interval=interval, tau=1.0)

    def step(state, _):
        state, _ = algo.update(key, algo.advance(state, stride), BATCH)
        pair = state.learner.params, state.learner.target_params
        return state, jnp.array_equal(*(tree["params"]["head"]["bias"] for tree in pair))

    state = algo.init(key, jrl.make(Choice()).spec, steps=100)
    _, copied = jax.lax.scan(step, state, length=5200 // stride)
    late = (np.flatnonzero(copied) + 1) * stride - interval * np.arange(1, 11)
    assert ((late >= 0) & (late < stride)).all()


def test_a_soft_update_follows_every_gradient_step(key):
    algo = small_dqn(tau=0.25)
    before = algo.init(key, jrl.make(Choice()).spec, steps=100)
    after, _ = algo.update(key, before, BATCH)
    trees = before.learner.params, after.learner.params, after.learner.target_params
    for old, new, target in zip(*map(jax.tree.leaves, trees), strict=True):
        np.testing.assert_allclose(target, 0.25 * new + 0.75 * old, atol=1e-7)


def test_clipping_bounds_the_whole_step(key):
    algo = small_dqn(optimizer=optax.sgd, learning_rate=1.0, max_grad_norm=0.125)
    before = algo.init(key, jrl.make(Choice()).spec, steps=100)
    after, _ = algo.update(key, before, BATCH)
    step = jax.tree.map(jnp.subtract, after.learner.params, before.learner.params)
    assert optax.tree.norm(step) == pytest.approx(0.125, rel=1e-4)


def test_weight_decay_reaches_the_factory(key):
    def after_update(algo):
        state = algo.init(key, jrl.make(Choice()).spec, steps=100)
        return algo.update(key, state, BATCH)[0].learner.params

    assert_same(
        after_update(small_dqn(optimizer="adamw", weight_decay=0.5)),
        after_update(small_dqn(optimizer=partial(optax.adamw, weight_decay=0.5))),
    )


def test_the_dueling_head_centres_its_advantages(key):
    algo = small_dqn(dueling=True)
    state = with_head_bias(algo.init(key, jrl.make(Choice()).spec, steps=100), [1, 5])
    state.learner.params["params"]["value"]["bias"] = jnp.array([10.0])
    np.testing.assert_array_equal(algo.q_values(state, [[0.0]]), [[8, 12]])


@pytest.mark.parametrize("shape", [(4,), (3, 5), (2, 4, 4)])
def test_a_wrong_observation_shape_is_refused(key, shape):
    algo = small_dqn()
    state = algo.init(key, jrl.make("CartPole-v1").spec, steps=100)
    with pytest.raises(ValueError, match=rf"obs has shape \({shape[0]},.*, 4\) is expected"):
        algo.act(key, state, np.zeros(shape))


def test_bfloat16_rounds_the_hidden_products_and_keeps_the_state_in_float32(key):
    exact, rounded = small_dqn(), small_dqn(compute_dtype="bfloat16")
    state = exact.init(key, jrl.make(Choice()).spec, steps=100)
    (after, coarse), (_, fine) = rounded.update(key, state, BATCH), exact.update(key, state, BATCH)
    assert 0 < abs(coarse["q"] - fine["q"]) < 0.01
    assert {leaf.dtype.name for leaf in jax.tree.leaves(after.learner.params)} == {"float32"}


def test_the_target_moves_in_a_loop_that_never_advances_the_clock(key):
    algo, batch = (
        small_dqn(target_update_interval=3, tau=1.0),
        jrl.Transition([[1.0]], [0], [1.0], [[1.0]], [True]),
    )
    states = [algo.init(key, jrl.make(Choice()).spec, steps=100)]
    for _ in range(3):
        states.append(algo.update(key, states[-1], batch)[0])
    assert_same(states[2].learner.target_params, states[0].learner.params)
    assert_same(states[3].learner.target_params, states[3].learner.params)
