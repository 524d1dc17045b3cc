import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.losses import histogram_target
from jrl.spaces import Box, Discrete, Spec, zeros
from jrl.testing import Chain, Choice, Endless
from jrl.wrappers import map_observation, map_reward
from tests.helpers import Forbidden, assert_same, small_agent, small_dqn, small_on_policy

long = pytest.mark.long
SHORT = {"evaluations": 1, "eval_episodes": 16}


@given(st.floats(-1, 1, width=32))
def test_a_histogram_has_its_targets_mean_and_three_quarters_of_an_atom_as_deviation(target):
    atoms = np.linspace(-1.5, 1.5, 31, dtype=np.float32)
    (shares,) = np.asarray(histogram_target(jnp.float32([target]), atoms))
    assert shares @ atoms == pytest.approx(target, abs=1e-4)
    assert np.sqrt(shares @ (atoms - target) ** 2) == pytest.approx(0.075, rel=0.01)


def test_values_are_learned_in_the_tasks_own_units(key):
    for reward in 1e-6, -1e6:
        run = jrl.train(
            small_agent(), jrl.make(Chain(), reward=reward), key=key, steps=600, **SHORT
        )
        q = run.algo.q_values(run.state, [[0], [1], [2]]) / reward
        np.testing.assert_allclose(q, [[0.81] * 2, [0.9] * 2, [1] * 2], atol=0.03)
    taken = run.algo.q_values(run.state, [[0], [1], [2]], [1, 0, 1]) / reward
    np.testing.assert_allclose(taken, [q[0, 1], q[1, 0], q[2, 1]], 1e-6)
    lengths = np.linalg.norm(run.state.critic.params["params"]["normed_1"]["kernel"], axis=0)
    np.testing.assert_allclose(lengths, 1, 1e-5)


@pytest.mark.parametrize(
    ("continuous", "first", "expected"),
    [(True, None, [0.6561, 0.81]), (False, None, [0.9, 0.9]), (False, 0.25, [0.6561, 0.81])],
)
def test_an_actors_horizon_doubles_in_each_half_of_the_run(continuous, first, expected, key):
    algo = jrl.Agent(gamma=0.9, first_horizon=first)
    state = jrl.Agent().init(key, jrl.make(Choice(continuous)).spec, 100)
    discounts = [algo._discount(algo.advance(state, steps)) for steps in (0, 50, 100, 200)]
    np.testing.assert_allclose(discounts, [*expected, 0.9, 0.9], 1e-6)


@pytest.mark.parametrize(
    ("continuous", "share", "length", "steps"),
    [
        (False, None, 40_000, 2_000),
        (True, None, 400_000, 20_000),
        (True, None, 40_000, 5_000),
        (True, None, 4_000, 1_000),
        (True, 0.01, 40_000, 400),
    ],
)
def test_an_actor_gets_a_longer_random_start_in_a_short_run(continuous, share, length, steps, key):
    algo = jrl.Agent(random_share=share)
    state = jrl.Agent().init(key, jrl.make(Choice(continuous)).spec, length)
    assert [algo._is_past_start(algo.advance(state, steps + x)) for x in (-1, 1)] == [False, True]


def explored(algo, action, steps, key, start=50):
    """Return `[steps, envs]`: an untrained agent's actions, which are all worth the same to it."""
    spec, obs = Spec(Box(-1, 1, (1,)), action), jnp.zeros((2_000, 1))
    state = algo.advance(algo.init(key, spec, 100), start)
    fresh = jax.tree.map(jnp.zeros_like, algo.act(key, state, obs, True).carry)

    def step(carry, key):
        decision = algo.act(key, state, obs, True, carry)
        return decision.carry, decision.action

    return np.asarray(jax.lax.scan(step, fresh, jax.random.split(key, steps))[1])


def share_kept(actions):
    return (actions == actions[0]).all(axis=0).mean()


def test_half_of_the_spells_keep_their_action_and_each_action_keeps_its_chance(key):
    actions = explored(jrl.Agent(), Discrete(4), 128, key)
    spans = actions[:64], actions[64:], actions, actions[63:65]
    # Two spells are both held and alike once in 16, and two draws are alike once in 4.
    np.testing.assert_allclose([*map(share_kept, spans)], [1 / 2, 1 / 2, 1 / 16, 1 / 4], atol=0.04)
    np.testing.assert_allclose(np.bincount(actions.ravel()) / actions.size, 1 / 4, atol=0.02)


@long
@pytest.mark.parametrize(
    ("action", "noise_steps", "start", "share"),
    [
        (Discrete(4), None, 0, 0),
        (Discrete(4), 1, 50, 0),
        (Box(-1, 1, ()), None, 50, 0),
        (Box(-1, 1, ()), 16, 50, 1 / 2),
    ],
)
def test_the_random_start_holds_no_noise_and_an_actor_only_if_told(
    action, noise_steps, start, share, key
):
    actions = explored(jrl.Agent(noise_steps=noise_steps), action, 16, key, start)
    assert share_kept(actions) == pytest.approx(share, abs=0.04)


@long
def test_its_past_selves_have_room_for_their_noise(key):
    league = jrl.games.League(size=2)
    run = jrl.train(small_agent(), "kuhn_poker", key=key, steps=400, opponents=league, **SHORT)
    assert not run.history["diverged"].any()


@long
def test_critics_predict_the_change_unless_told_not_to(key):
    spec, algo = Spec(Box(-9, 9, (2,)), Box(-1, 1, (1,))), small_agent()
    without = algo.replace(prediction_coef=None).init(key, spec, 100)
    assert "prediction" not in without.critic.params["params"]
    obs, taken = zeros((spec.observation, spec.action), 4)
    batch = jrl.Transition(obs, taken, jnp.zeros(4), jnp.float32([[1, -1]] * 4), jnp.zeros(4, bool))
    state, _ = algo.update(key, algo.init(key, spec, 100), batch)
    bias = state.critic.params["params"]["prediction"]["bias"]
    np.testing.assert_array_equal(np.sign(bias), [[1, -1]] * 2)


@long
def test_it_starts_at_random_and_says_so_unless_it_was_trained_before(key):
    algo = small_agent(random_share=0.5)
    run = jrl.train(algo, Choice(), key=key, steps=400, total_steps=1_200, **SHORT)
    assert run.history["eval_return"][-1] == 1
    np.testing.assert_array_equal(algo.distribution(run.state, [[1]]).probs, [[0.5, 0.5]])
    drawn = algo.act(key, run.state, np.ones((1_000, 1)), explore=True).action
    assert drawn.mean() == pytest.approx(0.5, abs=0.06)
    run, slower = jrl.resume(run, steps=800, **SHORT), algo.replace(learning_rate=1e-4)
    again = jrl.train(slower, Choice(), key=key, steps=200, total_steps=1_200, start_from=run)
    assert slower.distribution(again.state, [[1]]).probs[0, 1] > 0.8


@long
@pytest.mark.parametrize("continuous", [False, True])
def test_it_is_saved_with_an_encoder_of_ones_own_and_no_units_are_a_finding(
    continuous, key, tmp_path
):
    env, encoder = jrl.make(Choice(continuous), reward=1e6), nn.Sequential([nn.Dense(4), nn.tanh])
    run = jrl.train(small_agent(encoder=encoder), env, key=key, steps=600, **SHORT)
    jrl.save(tmp_path, run)
    assert_same(jrl.load(tmp_path, encoder=encoder, env=env).state, run.state)
    assert not jrl.diagnose(run, plot=False).findings


@long
@pytest.mark.parametrize("continuous", [False, True])
def test_a_time_limit_does_not_stop_values_from_growing_past_any_episodes_return(continuous, key):
    run = jrl.train(small_agent(), Endless(continuous), key=key, steps=2_000, **SHORT)
    assert run.history["predicted_value"][-1] == pytest.approx(10, abs=0.3)


@long
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_units_do_not_change_what_is_learned(unit, key):
    env = map_reward(map_observation(Choice(True), lambda x: unit * x), lambda x: unit * x)
    run = jrl.train(small_agent(), env, key=key, steps=800, **SHORT)
    action = run.algo.act(key, run.state, [[-unit], [unit]]).action
    np.testing.assert_allclose(action, [[-0.5], [0.5]], atol=0.1)


@long
def test_it_keeps_to_a_mask_and_stays_finite_where_nothing_pays(key):
    run = jrl.train(small_agent(), Forbidden(), key=key, steps=600, **SHORT)
    assert run.history["eval_return"][-1] == 1
    assert run.history["train_return"][-1] <= 1
    idle = small_agent(temperature_rate=1.0)
    run = jrl.train(idle, jrl.make(Choice(), reward=0), key=key, steps=600, **SHORT)
    assert not run.history["diverged"].any()


@pytest.mark.parametrize(
    ("observation", "action", "steps"),
    [
        (Box(0, 255, (3, 32, 32), np.uint8), Discrete(3), 1),
        ({"eye": Box(0, 1, (8, 8, 2)), "arm": Discrete(3)}, Box(-2, 2, (2,)), 1),
        (Discrete(5), Discrete(2), 16),
        (Box(-1, 1, (2, 3)), {"grip": Discrete(2), "push": Box(0, 1, ())}, 16),
    ],
)
def test_the_spaces_set_its_networks_and_its_pace(observation, action, steps, key):
    spec, algo = Spec(observation, action), jrl.Agent(size=2)
    state = jax.eval_shape(lambda: algo.init(key, spec, 100))
    assert state.critic.params["params"]["normed_0"]["kernel"].shape[-1] == 256
    assert (state.actor is None) == isinstance(action, Discrete)
    assert (algo.steps_of_round(spec), algo.replace(gradient_steps=3).steps_of_round(spec)) == (
        steps,
        3,
    )
    obs, taken = zeros((spec.observation, spec.action), 4)
    batch = jrl.Transition(obs, taken, jnp.zeros(4), obs, jnp.zeros(4, bool))
    assert jax.eval_shape(algo.update, key, state, batch)[1]["td_error"].shape == (4,)


@long
@pytest.mark.parametrize("algo", [small_dqn(), small_on_policy(jrl.PQN, linear_lr_decay=True)])
def test_advantage_learning_widens_the_gaps_and_keeps_the_best_value(algo, key):
    run = jrl.train(algo.replace(gap_coef=0.75), Choice(), key=key, steps=16_000, **SHORT)
    np.testing.assert_allclose(run.algo.q_values(run.state, [[1]]), [[-3, 1]], atol=0.1)
