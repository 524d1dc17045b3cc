"""The targets of the team algorithms, worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.spaces import Box, Discrete, Spec
from jrl.tree import by_path
from tests.helpers import MEMORY, assert_close, assert_same, small_on_policy, small_team


def team(agents=2, cooperative=True):
    alive = {"a": Box(0, 1, (agents,), np.dtype(bool))}
    observation = {"agents": {"a": Box(-9, 9, (agents, 1))}, "alive": alive}
    return Spec(observation, {"a": Discrete(2, (agents,))}, "Team", (("a", agents),), cooperative)


def steps(reward, terminated, alive=None, seen=0.0):
    """`reward` is `[envs, time, agents]`."""
    reward = np.float32(reward)
    living = np.ones(reward.shape, bool) if alive is None else np.array(alive, bool)
    obs = {"agents": {"a": (0 * reward + seen)[..., None]}, "alive": {"a": living}}
    action = {"a": np.zeros(reward.shape, int)}
    return jrl.Transition(obs, action, {"a": reward}, obs, np.array(terminated, bool))


def valued_at(state, value):
    """Every network's output is `value`."""

    def constant(path, x):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return x if "params/" not in name else 0 * x + value * name.endswith("head/bias")

    return jax.tree.map_with_path(constant, state)


@pytest.mark.parametrize("cls", [jrl.IPPO, jrl.MAPPO])
def test_among_rivals_each_target_belongs_to_its_own_env_and_agent(cls, key):
    algo, reward = small_team(cls), [[[10 * e + a for a in range(3)]] for e in range(4)]
    state = algo.init(key, team(3, cooperative=False), 100)
    _, rows = algo.prepare(state, steps(reward, [[1]] * 4))
    assert_close(rows.extras["target"], np.float32(reward)[:, 0])


@pytest.mark.parametrize("cls", [jrl.IPPO, jrl.MAPPO, jrl.HAPPO])
def test_the_teams_reward_after_a_death_counts_for_the_actions_before(cls, key):
    algo = small_team(cls, gamma=1.0, gae_lambda=1.0)
    alive, reward = [[[1, 1], [1, 1], [0, 1], [0, 1]]], [[[0, 0], [0, 0], [0, 0], [0, 1]]]
    _, rows = algo.prepare(algo.init(key, team(), 100), steps(reward, [[0, 0, 0, 1]], alive))
    assert_close(rows.extras["target"][0, 0], 1)


@pytest.mark.parametrize("cls", [jrl.IPPO, jrl.HAPPO])
def test_a_dead_agents_rows_move_no_actor(cls, key):
    algo = small_team(cls, share_parameters=False, ent_coef=0.1)
    state = algo.init(key, team(), 100)

    def actors(last_reward):
        # In the last row both are dead, and the second agent always is.
        reward, alive = [[[1, 0]], [[2, 0]], [[last_reward, 0]]], [[[1, 0]], [[1, 0]], [[0, 0]]]
        return algo.update(key, state, steps(reward, [[1]] * 3, alive, 1.0))[0].actors["a"].params

    assert_same(actors(3), actors(-500))
    before, after = (
        by_path(x)["params/policy/bias"] for x in (state.actors["a"].params, actors(3))
    )
    assert (before == after).all(axis=1).tolist() == [False, True]


def test_normalised_values_reach_the_rewards_units(key):
    algo = small_team(jrl.MAPPO, gae_lambda=0.5, linear_lr_decay=True)
    state, rollout = (
        algo.init(key, team(), 1_000),
        steps(np.full((4, 16, 2), 50), np.zeros((4, 16))),
    )

    def step(state, _):
        return algo.advance(algo.update(key, state, rollout)[0], 1), None

    state, _ = jax.lax.scan(step, state, length=1_000)
    obs = jax.tree.map(lambda x: x[0], rollout.obs)
    np.testing.assert_allclose(algo.values(state, obs)["a"], 1_000, rtol=0.01)
    assert np.abs(algo.prepare(state, rollout)[1].extras["advantage"]).max() < 2


def test_ippo_with_one_agent_is_ppo(key):
    settings = {"max_grad_norm": None, "ent_coef": 0.1}
    ppo, ippo = (
        small_on_policy(**settings),
        small_team(jrl.IPPO, **settings, normalize_values=False),
    )
    alone, state = (
        ppo.init(key, Spec(Box(-9, 9, (1,)), Discrete(2)), 100),
        ippo.init(key, team(1), 100),
    )

    def sides(params):
        params = jax.tree.map(lambda x: x[None], params["params"])
        heads = {"actor": "policy", "critic": "value"}
        return [
            {"params": {"encoder": params["encoder"][k], x: params[x]}} for k, x in heads.items()
        ]

    actor, critic = sides(alone.learner.params)
    state = state.replace(
        actors={"a": state.actors["a"].replace(params=actor)},
        critics={"a": state.critics["a"].replace(params=critic)},
    )
    random = np.random.default_rng(0)
    reward, seen = random.normal(size=(2, 4, 8, 1))
    rollout = steps(reward, random.random((4, 8)) < 0.2, seen=seen)
    obs, ends = seen, rollout.terminated
    single = jrl.Transition(obs, np.zeros((4, 8), int), reward[..., 0], obs, ends)
    for _ in range(3):
        alone, state = ppo.update(key, alone, single)[0], ippo.update(key, state, rollout)[0]
    assert_close(
        sides(alone.learner.params), [x["a"].params for x in (state.actors, state.critics)]
    )


def test_a_terminating_step_has_its_reward_as_its_q_lambda_target(key):
    algo = small_team(jrl.PQNVDN, q_lambda=0.5)
    state = valued_at(algo.init(key, team(), 100), 25.0)
    _, rows = algo.prepare(state, steps([[[0, 0], [0.5, 0.5], [0, 0]]], [[0, 1, 0]]))
    assert_close(rows.extras["target"], np.array([0.9 * (0.5 * 50 + 0.5 * 1), 1, 0.9 * 50]))


def test_nothing_after_an_end_enters_the_loss_of_the_steps_before(key):
    algo = small_team(jrl.QMIX, encoder=MEMORY, n_step=3, sequence_length=2, burn_in=0)
    state = algo.init(key, team(), 100)

    def learned(later):
        given = np.array([1, 2, later, later])[None, :, None].repeat(2, axis=2)
        window = steps(given, [[0, 1, 0, 0]], seen=given)
        first = jax.tree.map(lambda x: x[:, 0], window.obs)
        extras = jax.tree.map(lambda x: jnp.stack([x] * 4, 1), algo.act(key, state, first).extras)
        return algo.update(key, state, window.replace(extras=extras))

    assert_same(learned(3), learned(-7))


@pytest.mark.parametrize(("cooperative", "loss"), [(False, 1 + 4), (True, 9 + 9)])
def test_iql_learns_from_its_own_reward_among_rivals_and_else_from_the_teams(
    cooperative, loss, key
):
    algo = small_team(jrl.IQL)
    state = valued_at(algo.init(key, team(cooperative=cooperative), 100), 0.0)
    assert_close(algo.update(key, state, steps([[[1, 2]]], [[1]]))[1]["loss"], loss)
