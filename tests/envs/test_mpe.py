"""The particle envs against the real mpe2."""

import jax
import numpy as np
import pytest
import scipy
from mpe2.all_modules import mpe_environments

import jrl
from jrl.envs.builtin.mpe import SCENARIOS
from jrl.envs.builtin.mpe.world import State

RESIZED = [
    ("mpe/simple_spread", {"N": 5, "local_ratio": 0.2}),
    ("mpe/simple_tag", {"num_good": 2, "num_adversaries": 1, "num_obstacles": 0}),
    ("mpe/simple_adversary", {"N": 3}),
    ("mpe/simple_world_comm", {"num_good": 3, "num_adversaries": 2, "num_forests": 1}),
]


def oracle_for(name, **arguments):
    stem = name.removeprefix("mpe/")
    (module,) = (m for key, m in mpe_environments.items() if key.split("/")[-1][:-3] == stem)
    return module.parallel_env(**arguments)


def state_of(oracle, source, time=0):
    world = oracle.unwrapped.world
    goals = [
        world.landmarks.index(goal)
        for agent in world.agents
        for goal in (getattr(agent, "_goal_b", None), getattr(agent, "_goal_a", None))
        if goal in world.landmarks
    ]
    if source.name == "mpe/simple_crypto":
        goals[1] = world.agents[2].key.argmax()
    return State(
        time=np.int32(time),
        position=np.float32([agent.state.p_pos for agent in world.agents]),
        velocity=np.float32([agent.state.p_vel for agent in world.agents]),
        message=np.float32([agent.state.c[: source.words] for agent in world.agents]),
        landmarks=np.float32([mark.state.p_pos for mark in world.landmarks]).reshape(-1, 2),
        goals=np.int32(goals[: source.goals]),
    )


def by_agent(env, values):
    return [row for group in env.spec.groups for row in np.asarray(values[group])]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [(name, {"continuous_actions": kind}) for name in SCENARIOS for kind in (True, False)]
    + RESIZED,
)
def test_steps_match_mpe2(name, arguments, key):
    env = jrl.make(name, **arguments)
    oracle = oracle_for(name, **{"continuous_actions": True} | arguments)
    step, cuts = jax.jit(env.step), np.cumsum(list(env.spec.groups.values()))[:-1]
    for seed, scale in enumerate([1, 0.1, 0.3, 0.5, 2]):
        oracle.reset(seed=seed)
        # Crowded worlds bring collisions, and wide ones the penalty for leaving.
        for entity in oracle.unwrapped.world.entities:
            entity.state.p_pos *= scale
        names = list(oracle.agents)
        for index, agent in enumerate(names):
            oracle.action_space(agent).seed(100 * seed + index)
        for time in range(25):
            state = state_of(oracle, env.source, time)
            actions = {agent: oracle.action_space(agent).sample() for agent in names}
            members = zip(env.spec.groups, np.split(names, cuts), strict=True)
            ours = step(
                key, state, {g: np.array([actions[a] for a in group]) for g, group in members}
            )
            obs, reward, terminated, truncated, _ = oracle.step(actions)
            for agent, seen in zip(names, by_agent(env, ours.next_obs["agents"]), strict=True):
                np.testing.assert_allclose(seen, obs[agent], atol=1e-4, rtol=0)
            expected = [reward[agent] for agent in names]
            np.testing.assert_allclose(by_agent(env, ours.reward), expected, atol=1e-4, rtol=0)
            assert (ours.terminated, ours.truncated) == (terminated[names[0]], truncated[names[0]])


@pytest.mark.parametrize("name", SCENARIOS)
def test_resets_are_distributed_as_in_mpe2(name, key):
    env, oracle = jrl.make(name), oracle_for(name)
    obs = jax.jit(jax.vmap(env.reset))(jax.random.split(key, 1000))[0]["agents"]
    ours = np.hstack([obs[group].reshape(1000, -1) for group in env.spec.groups])
    theirs = np.array([np.concatenate(list(oracle.reset(seed=s)[0].values())) for s in range(1000)])
    test = scipy.stats.ks_2samp(ours.round(4), theirs.round(4), method="asymp")
    assert test.pvalue.min() > 0.001 / ours.shape[1]


def test_agents_in_one_place_do_not_give_nan(key):
    env = jrl.make("mpe/simple_spread")
    state = env.reset(key)[1].replace(position=np.zeros((3, 2), np.float32))
    assert np.isfinite(env.step(key, state, {"agent": np.zeros((3, 5))}).state.velocity).all()


def test_an_empty_group_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        jrl.make("mpe/simple_spread", N=0)
