"""Two agents whose params are their actions, under the critic Q = scale * a1 * a2."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.updates import Learner, Sample, Team, team_update, temperature_update

OPTIMIZERS = {"actor_optimizer": optax.sgd(1.0), "critic_optimizer": optax.sgd(0.0)}
OBS = {"agents": {"pair": jnp.zeros((1, 2, 1))}, "state": jnp.zeros((1, 1))}
BATCH = jrl.Transition(OBS, {"pair": jnp.ones((1, 2, 1))}, {"pair": [[1, 2]]}, OBS, [False])


def actor(params, obs, key):
    return Sample(jnp.full((len(obs), 1), params), log_prob=jnp.full(len(obs), -2.0))


def critic(scale, state, action):
    product = action["pair"].prod(axis=(1, 2)) + state[:, 0]
    return product * scale if scale.ndim == 0 else product[:, None] * scale[None]


def update(actions=(0.5, -1.0), scale=1.0, per_agent=False, batch=BATCH, **options):
    team = Team.create(
        {"pair": jnp.array(actions)}, jnp.array(scale), per_agent=per_agent, **OPTIMIZERS
    )
    options = {"gamma": 1.0, "tau": 0.5, "actors": {"pair": actor}, "critic": critic} | options
    return team_update(jax.random.key(0), team, batch, **OPTIMIZERS, **options)


@pytest.mark.parametrize(("source", "slope"), [("buffer", 1), ("policy", -1)])
def test_teammates_actions_come_from_the_chosen_source(source, slope):
    team, _ = update(teammate_actions=source)
    assert team.actors["pair"].params[0] == 0.5 + slope


@pytest.mark.parametrize(("order", "moved"), [([0, 1], [-0.5, -1.5]), ([1, 0], [0.0, -0.5])])
def test_a_later_agent_sees_the_earlier_ones_new_policy(order, moved):
    np.testing.assert_array_equal(update(order=order)[0].actors["pair"].params, moved)


def test_a_shared_actor_follows_the_mean_gradient():
    assert update(actions=[0.5])[0].actors["pair"].params == 1.5


def test_a_shared_critic_learns_the_summed_reward():
    assert update()[1]["loss"] == (3 - 0.5 - 1) ** 2


def test_each_agents_own_critic_has_its_reward_and_steers_its_actor():
    team, metrics = update(scale=[1.0, -2.0], per_agent=True)
    assert metrics["loss"] == (1 - 0.5 - 1) ** 2 + (2 + 1 + 2) ** 2
    np.testing.assert_array_equal(team.actors["pair"].params, [1.5, -3])


def test_a_per_agent_state_gives_each_agent_its_own_value():
    obs = OBS | {"state": {"pair": jnp.array([[[0.0], [10.0]]])}}
    _, metrics = update(batch=BATCH.replace(obs=obs, next_obs=obs))
    assert metrics["loss"] == (3 - 0.5 - 1) ** 2 + (3 + 9.5 - 11) ** 2
    np.testing.assert_array_equal(metrics["actor_loss"], [-0.5, -9])


def test_twins_bootstrap_from_the_lower_and_entropy_adds_to_it():
    _, metrics = update(scale=[1.0, 4.0], twin=True, temperature=jnp.array([0.5, 1.0]))
    target = 3 + min(-0.5, -2.0) + (0.5 + 1.0) * 2
    assert metrics["loss"] == (target - 1) ** 2 + (target - 4) ** 2


@pytest.mark.parametrize(("due", "actor", "target"), [(False, 0.5, 0.5), (True, 1.5, 1.0)])
def test_actors_and_targets_move_only_when_due(due, actor, target):
    learner = update(actors_due=jnp.array(due))[0].actors["pair"]
    assert (learner.params[0], learner.target_params[0]) == (actor, target)


def test_the_temperature_rises_while_entropy_is_low():
    learner = Learner.create(jnp.zeros(2), optax.sgd(1.0))
    tuned = temperature_update(learner, jnp.array([0.0, 3.0]), 1.0, optimizer=optax.sgd(1.0))
    np.testing.assert_array_equal(tuned.params, [1, -2])
