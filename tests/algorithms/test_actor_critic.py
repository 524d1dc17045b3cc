import flax.linen as nn
import jax
import numpy as np
import pytest
from gymnax.environments import spaces

import jrl
from jrl.envs.builtin.kuhn_poker import WAIT
from jrl.testing import Choice, Endless
from tests.helpers import TINY, assert_same, small
from tests.team_envs import Mimic


def train(algo, env, steps=8_000):
    return jrl.train(algo, env, key=jax.random.key(0), steps=steps, evaluations=1)


class Wide(Endless):
    def __init__(self, bound):
        super().__init__(continuous_actions=True)
        self.bound = bound

    def action_space(self, params):
        return spaces.Box(-self.bound, self.bound, (2,))


@pytest.mark.parametrize(
    ("proper", "value"),
    [(True, 10), pytest.param(False, 1 / (1 - 0.9 * 0.8), marks=pytest.mark.long)],
)
def test_time_limit_does_not_stop_bootstrapping_unless_asked(proper, value):
    algo = small(jrl.TD3, use_proper_time_limits=proper, twin=proper, n_step=1 + proper)
    run = train(algo.replace(linear_lr_decay=True), Endless(continuous_actions=True), 16_000)
    action = algo.act(run.key, run.state, [[1.0]]).action
    assert algo.q_values(run.state, [[1.0]], action) == pytest.approx(value, abs=0.3)


@pytest.mark.long
def test_sac_finds_the_best_action_and_its_target_entropy_with_a_users_encoder():
    encoder = nn.Sequential([nn.Dense(8), nn.tanh])
    algo = small(jrl.SAC, critic_encoder=encoder, temperature_rate=0.01)
    run = jrl.train(algo, Choice(True), key=jax.random.key(0), steps=8_000, evaluations=4)
    np.testing.assert_allclose(
        algo.act(run.key, run.state, [[-1], [1]]).action, [[-0.5], [0.5]], atol=0.1
    )
    assert run.history["entropy"][-1] == pytest.approx(-1, abs=0.15)
    assert run.state.team.actors["agent"].target_params is None


@pytest.mark.parametrize(
    ("algo", "state"),
    [
        (small(jrl.MADDPG), None),
        pytest.param(
            small(jrl.MATD3, critic="shared", share_parameters=True),
            "per_agent",
            marks=pytest.mark.long,
        ),
        pytest.param(small(jrl.HASAC, temperature_rate=0.01), "shared", marks=pytest.mark.long),
    ],
    ids=lambda value: type(value).__name__,
)
def test_unlike_agents_each_learn_their_part(algo, state):
    run = train(algo, Mimic(state))
    assert run.history["eval_return_wide"][-1] > 1.9
    assert run.history["eval_return_buttons"][-1] == 1
    assert run.history["eval_return"][-1] == pytest.approx(run.history["eval_return_wide"][-1] + 1)
    obs = jax.vmap(run.env.reset)(jax.random.split(run.key, 4))[0]
    q = algo.q_values(run.state, obs, algo.act(run.key, run.state, obs).action)
    np.testing.assert_allclose(
        jax.tree.leaves(q)[0], 1 if algo.critic == "per_agent" else 3, atol=0.25
    )


@pytest.mark.long
def test_no_illegal_action_is_taken_in_kuhn_poker(key):
    steps = train(small(jrl.MADDPG), "kuhn_poker", steps=400).replay.sample(key, 5_000)
    for player, action in steps.action.items():
        idle = steps.obs["agents"][player]["action_mask"][..., WAIT]
        np.testing.assert_array_equal(action == WAIT, idle)


def test_target_noise_differs_by_row_and_dimension_and_scales_with_the_range(key):
    algo, spec = small(jrl.TD3), jrl.make(Wide(100)).spec
    head, outputs = algo._networks(spec).heads["agent"], np.zeros((2000, 1, 2), np.float32)
    sample = head.sample(key, outputs, None, *algo._smoothing)
    action = jrl.distributions.from_unit(sample.action[:, 0], spec.action)
    np.testing.assert_allclose(action.std(axis=0), 20, rtol=0.06)
    assert abs(np.corrcoef(action.T)[0, 1]) < 0.1
    assert np.abs(action).max() == 50


def test_delayed_actors_move_at_every_second_update(key):
    algo = small(jrl.TD3)
    batch = jrl.Transition([[1.0]], [[0.5]], [1.0], [[1.0]], [False])
    fresh = algo.init(key, jrl.make(Choice(True)).spec, steps=100)
    once, _ = algo.update(key, fresh, batch)
    twice, _ = algo.update(key, once, batch)
    assert_same(once.team.actors, fresh.team.actors)
    assert_same(once.team.critic.target_params, fresh.team.critic.target_params)
    assert jrl.tree.by_path(twice.team.actors)["agent/params/params/head/bias"].all()


def test_the_program_does_not_grow_with_the_group(key):
    def lines(agents):
        algo = jrl.HADDPG(actor_encoder=TINY, critic_encoder=TINY, buffer_size=512)
        env = jrl.make("mpe/simple_spread", N=agents)
        traced = jax.make_jaxpr(lambda key: jrl.train(algo, env, key=key, steps=100).history)(key)
        return str(traced).count(" = ")

    assert lines(30) <= 1.02 * lines(3)


@pytest.mark.parametrize(
    ("algo", "env", "message"),
    [
        (jrl.MADDPG(critic="shared"), "mpe/simple_tag", 'competitive.*critic="per_agent"'),
        (jrl.HASAC(), "kuhn_poker", "competitive"),
        (jrl.TD3(), "mpe/simple_spread", "trains one agent.*Use MADDPG"),
        (jrl.DQN(), "mpe/simple_push", "trains one agent"),
        (jrl.MADDPG(), "Pendulum-v1", "trains a team.*Use DDPG"),
        (jrl.SAC(), Wide(np.inf), "unbounded.*finite bounds"),
        (jrl.SAC(), Wide(np.finfo(np.float32).max), "unbounded"),
    ],
)
def test_a_mismatch_names_the_cause_and_the_way_out(algo, env, message):
    with pytest.raises(ValueError, match=message):
        train(algo, env)


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (jrl.HADDPG, {"teammate_actions": "buffer"}),
        (jrl.SAC, {"target_noise": 0.2}),
        (jrl.TD3, {"target_update_interval": 100}),
    ],
)
def test_options_that_exclude_each_other_are_refused(cls, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        cls(**settings)
