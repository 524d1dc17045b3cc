"""The public updates against numbers recorded from HARL."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.schedules import linear_decay
from jrl.tree import polyak_update
from jrl.updates import Learner, Team, critic_update, team_update
from tests.helpers import assert_close, reference

CRITIC, UPDATE = reference("harl_critic"), reference("harl_update")


def weights(layers):
    return [{name: jnp.array(value) for name, value in layer.items()} for layer in layers]


def group(agents):
    return jax.tree.map(lambda *x: jnp.stack(x), *map(weights, agents))


def mlp(layers, x, activation):
    for layer in layers[:-1]:
        x = activation(x @ layer["kernel"] + layer["bias"][None])
    return x @ layers[-1]["kernel"] + layers[-1]["bias"][None]


def q_apply(params, obs, action):
    return mlp(params, jnp.concatenate([obs, *action], axis=1), jax.nn.relu)[:, 0]


def critic_step(learner, optimizer, proper):
    data = CRITIC["batch"]
    fields = "share_obs", "actions", "reward", "next_share_obs", "term"
    truncated = np.subtract(data["done"], data["term"])
    batch = jrl.Transition(*(data[field] for field in fields), truncated)
    options = {"gamma": data["gamma"], "use_proper_time_limits": proper}
    return critic_update(
        learner, batch, data["next_actions"], apply=q_apply, optimizer=optimizer, **options
    )


def new_critic(optimizer):
    learner = Learner.create(weights(CRITIC["initial_weights"]), optimizer)
    return learner.replace(target_params=weights(CRITIC["initial_target_weights"]))


@pytest.mark.parametrize("proper", [True, False])
def test_the_critics_targets_and_gradients(proper):
    expected = CRITIC[f"use_proper_time_limits_{str(proper).lower()}"]
    before = new_critic(optax.sgd(1.0))
    after, metrics = critic_step(before, optax.sgd(1.0), proper)
    gradients = jax.tree.map(jnp.subtract, before.params, after.params)
    assert_close(gradients, weights(expected["gradients_step_1"]))
    errors = np.subtract(expected["td_targets"], CRITIC["q_values"])[:, 0]
    assert_close(metrics["td_error"], np.abs(errors))


@pytest.mark.parametrize("proper", [True, False])
def test_the_critics_adam_steps_and_soft_update(proper):
    expected = CRITIC[f"use_proper_time_limits_{str(proper).lower()}"]
    optimizer = optax.adam(CRITIC["config"]["critic_lr"])
    learner, step = new_critic(optimizer), jax.jit(lambda x: critic_step(x, optimizer, proper))
    for loss in expected["losses"]:
        learner, metrics = step(learner)
        assert metrics["loss"] == pytest.approx(loss, abs=1e-5)
    assert_close(learner.params, weights(expected["weights_after_3_steps"]))
    target = polyak_update(learner.params, learner.target_params, CRITIC["config"]["polyak"])
    assert_close(target, weights(expected["target_weights_after_soft_update"]))


@pytest.mark.parametrize("case", CRITIC["lr_decay"], ids=lambda case: f"step{case['step']}")
def test_the_learning_rates_decay(case):
    schedule = linear_decay(CRITIC["config"]["critic_lr"], case["steps"])
    assert schedule(case["step"] - 1) == pytest.approx(case["lr"], rel=1e-4)


def team_steps(name, count, actor_optimizer):
    config, initial = UPDATE["config"], UPDATE["initial"]
    data = {field: np.array(value) for field, value in UPDATE["batch"].items()}
    batch = jrl.Transition(
        obs={"agents": {"all": data["obs"].swapaxes(0, 1)}, "state": data["share_obs"]},
        action={"all": data["actions"].swapaxes(0, 1)},
        reward=data["reward"],
        next_obs={
            "agents": {"all": data["next_obs"].swapaxes(0, 1)},
            "state": data["next_share_obs"],
        },
        terminated=data["term"],
        truncated=data["done"] - data["term"],
    )
    optimizers = {
        "actor_optimizer": actor_optimizer,
        "critic_optimizer": optax.adam(config["critic_lr"]),
    }
    team = Team.create({"all": group(initial["actors"])}, weights(initial["critic"]), **optimizers)
    team = team.replace(
        actors={"all": team.actors["all"].replace(target_params=group(initial["target_actors"]))},
        critic=team.critic.replace(target_params=weights(initial["target_critic"])),
    )

    def actor(params, obs, key):
        return (jnp.tanh(mlp(params, obs, jnp.tanh)) + 1) / 2

    def critic(params, state, action):
        return mlp(params, jnp.hstack([state, action["all"].reshape(len(state), -1)]), jnp.tanh)[
            :, 0
        ]

    def step(team, _):
        return team_update(
            jax.random.key(0), team, batch, actors={"all": actor}, critic=critic, **optimizers,
            gamma=data["gamma"], tau=config["polyak"], order=[0, 1] if name == "haddpg" else None,
        )  # fmt: skip

    return jax.lax.scan(step, team, length=count)[0]


@pytest.mark.parametrize("name", ["maddpg", "haddpg"])
def test_three_whole_team_updates(name):
    team = team_steps(name, 3, optax.adam(UPDATE["config"]["lr"]))
    expected = UPDATE[name]["after_3_updates"]
    assert_close(team.critic.params, weights(expected["critic"]))
    assert_close(team.critic.target_params, weights(expected["target_critic"]))
    assert_close(team.actors["all"].params, group(expected["actors"]))
    assert_close(team.actors["all"].target_params, group(expected["target_actors"]))


@pytest.mark.parametrize("name", ["maddpg", "haddpg"])
def test_the_actors_gradients(name):
    first_moment = (
        team_steps(name, 1, optax.adam(UPDATE["config"]["lr"])).actors["all"].opt_state[0].mu
    )
    gradients = jax.tree.map(lambda moment: moment / 0.1, first_moment)
    assert_close(gradients, group(UPDATE[name]["actor_gradients_update_1"]))
