import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl import wrappers
from jrl.algorithms import OffPolicy
from tests.helpers import (
    MEMORY,
    ONLINE,
    assert_same,
    pool_of,
    small,
    small_agent,
    small_dqn,
    small_on_policy,
    small_team,
)
from tests.host_envs import Counter, Leaving, Parts
from tests.storage.own_hosts import Walk, normalized_walk

SHORT = {"steps": 400, "evaluations": 2, "eval_episodes": 3}


def stored(run):
    contents = jax.device_get(run.replay.contents())
    return jax.tree.map(lambda x: x[: contents["size"]], contents["steps"])


def check_counter(steps):
    """Each transition stays in its episode, and only the right steps end one."""
    np.testing.assert_array_equal(steps.next_obs, steps.obs + np.float32([1, 0]))
    time = steps.next_obs[..., 0]
    np.testing.assert_array_equal(steps.terminated, (time == 2) & (steps.action == 0))
    np.testing.assert_array_equal(steps.truncated, time == 3)
    np.testing.assert_array_equal(steps.obs[1:, :, 0], np.where(steps.done, 0, time)[:-1])
    np.testing.assert_array_equal(steps.reward, steps.action)


def test_it_learns_from_true_steps_repeats_itself_and_closes_every_env(key, tmp_path):
    env = jrl.make(Counter, log=str(tmp_path / "log"))
    run = jrl.train(small_dqn(), env, key=key, **SHORT)
    check_counter(stored(run))
    assert run.history["eval_return"][-1] == run.history["eval_length"][-1] == 3
    assert_same(run, jrl.train(small_dqn(), env, key=key, **SHORT))
    compiled = jax.eval_shape(lambda: jrl.train(small_dqn(), "CartPole-v1", key=key, **SHORT))
    assert run.history.keys() == compiled.history.keys()
    assert jrl.evaluate(run, key=key, episodes=21).tolist() == [3] * 21
    events = (tmp_path / "log").read_text()
    assert events.count("made") == events.count("closed") > 4


def test_each_env_of_each_seed_has_a_stream_of_its_own():
    runs = (jrl.train(small_dqn(), Counter, key=jax.random.key(s), **SHORT) for s in (0, 1))
    assert len(np.unique([stored(run).obs[0, :, 1] for run in runs])) == 8


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("size", [3, pytest.param(4, marks=pytest.mark.long)])
def test_no_reset_mode_of_a_vector_env_leads_from_a_last_observation_to_a_first(mode, size, key):
    def vector():
        return gymnasium.vector.SyncVectorEnv([Counter] * size, copy=False, autoreset_mode=mode)

    check_counter(stored(jrl.train(small_dqn(), vector, key=key, **SHORT)))


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("mode", [None, "NextStep", "SameStep"])
def test_so_it_is_with_a_native_vector_env_and_with_processes(mode):
    options = {"vectorization_mode": "async", "vector_kwargs": {"autoreset_mode": mode}}
    env = jrl.make(lambda: gymnasium.make_vec("CartPole-v1", 2, **options if mode else {}))
    pool = pool_of(env, 2)
    obs, ends = pool.reset([0, 1]), 0
    for _ in range(30):
        step = pool.step(np.ones(2, int), np.ones(2, bool))
        assert (step.reward == 1).all()
        np.testing.assert_allclose(step.next_obs[:, 0], obs[:, 0] + 0.02 * obs[:, 1], atol=1e-6)
        obs, ends = step.obs, ends + step.terminated.sum()
        assert (np.abs(obs[step.terminated]) <= 0.05).all()
    pool.close()
    assert ends >= 4


TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize("name", ["Pendulum-v1", TAXI, "Blackjack-v1"])
def test_the_same_seed_and_actions_give_gymnasiums_steps(name):
    env, theirs = jrl.make(f"gymnasium/{name}", max_episode_steps=4), gymnasium.make(name, 4)
    pool = pool_of(env, 1)

    def assert_equal(ours, obs, info):
        obs = {"observation": obs, "action_mask": info["action_mask"]} if "Taxi" in name else obs
        jax.tree.map(lambda x, y: np.testing.assert_array_equal(x[0], y), ours, obs)

    assert_equal(pool.reset([5]), *theirs.reset(seed=5))
    theirs.action_space.seed(0)
    for _ in range(10):
        action = theirs.action_space.sample()
        step = pool.step(np.array([action]), np.ones(1, bool))
        obs, reward, terminated, truncated, info = theirs.step(action)
        assert (step.reward, step.terminated, step.truncated) == (
            np.float32(reward),
            terminated,
            truncated,
        )
        assert_equal(step.next_obs, obs, info)
        assert_equal(step.obs, *(theirs.reset() if terminated or truncated else (obs, info)))
    pool.close()


@pytest.mark.long
def test_dict_and_tuple_spaces_and_a_mask_in_info(key):
    run = jrl.train(small_on_policy(), Parts, key=key, steps=2_000, evaluations=1)
    assert 0.95 < run.history["eval_return"][-1] <= 1


@pytest.mark.long
def test_an_agent_that_leaves_counts_as_dead_and_the_others_train_on(key):
    env = wrappers.track(jrl.make(Leaving, cooperative=True), paid="last")
    assert env.spec.groups == {"scout": 2, "base": 1}
    # The last observation is never acted on, so a long horizon would let its value drift.
    run = jrl.train(small_team(jrl.VDN, gamma=0.5), env, key=key, steps=500, evaluations=1)
    steps = jax.tree.map(lambda x: x[:3, 0], stored(run))
    assert steps.obs["alive"]["scout"].tolist() == [[True, True], [True, False], [True, False]]
    assert steps.next_obs["alive"]["scout"][-1].tolist() == [True, False]
    assert (steps.terminated.tolist(), steps.truncated.tolist()) == (
        [False] * 3,
        [False, False, True],
    )
    assert (run.history["eval_return"][-1], run.history["eval_paid"][-1]) == (7, 1)


class Contrary(wrappers.Wrapper):
    def step(self, env, key, state, action):
        return env.step_with_info(key, state, 1 - action)


def test_wrappers_work_on_the_host(key):
    env = wrappers.track(Counter, pressed="sum", is_success=("last", 0))
    env = wrappers.stack_frames(wrappers.repeat_action(Contrary()(env), 2), 2)
    env = wrappers.map_reward(wrappers.randomize(env, pay=(2.0, 3.0)), jnp.negative)
    run = jrl.train(small_dqn(), env, key=key, **SHORT)
    steps = stored(run)
    # The step 3 ends an episode in the middle of a repeat.
    seen = {
        (*x[::2], *y[::2])
        for x, y in zip(*map(np.concatenate, (steps.obs, steps.next_obs)), strict=True)
    }
    assert seen == {(0, 0, 0, 2), (0, 2, 2, 3)}
    paid = -steps.reward[(steps.action == 0) & (steps.obs[..., 2] == 0)] / 2
    assert 2 <= paid.min() < 2.2 < 2.8 < paid.max() <= 3
    scores = jrl.evaluate(lambda key, obs: 0, env=env, key=key, episodes=2, metrics=True)
    assert [scores[x].tolist() for x in ("pressed", "is_success", "length")] == [
        [3, 3],
        [1, 1],
        [2, 2],
    ]


def test_a_run_is_saved_resumed_with_fresh_episodes_drawn_and_exported(key, tmp_path):
    env = jrl.make(Counter, render_mode="rgb_array")
    run = jrl.train(small_dqn(), env, key=key, **SHORT)
    jrl.save(tmp_path / "run", run)
    loaded = jrl.load(tmp_path / "run", env=env)
    assert_same(loaded.state, run.state)
    longer = jrl.resume(loaded, **SHORT | {"steps": 40})
    steps = stored(longer)
    assert steps.done[99].all()
    assert (steps.obs[100, :, 0] == 0).all()
    assert longer.history["step"].tolist() == [200, 400, 420, 440]
    assert_same(loaded.state, run.state)
    assert jrl.render(run, key=key).frames[:, 0, 0, 0].tolist() == [0, 1, 2]
    jrl.export(tmp_path / "policy", run)
    assert (
        jax.export.deserialize((tmp_path / "policy").read_bytes()).call(np.float32([[1, 0]])) == 1
    )


def test_an_env_is_made_to_draw_only_when_it_is_drawn(key):
    modes = []

    def counter(render_mode=None):
        modes.append(render_mode)
        return Counter(render_mode=render_mode)

    run = jrl.train(small_dqn(), counter, key=key, **SHORT)
    assert set(modes) == {None}
    assert jrl.render(run, key=key).frames[:, 0, 0, 0].tolist() == [0, 1, 2]
    blind = jrl.train(small_dqn(), lambda: Counter(), key=key, **SHORT)
    with pytest.raises(ValueError, match="an argument render_mode"):
        jrl.render(blind, key=key)


def test_an_envs_error_comes_through_with_the_work_so_far(key, tmp_path):
    (trap := tmp_path / "trap").touch()
    env = jrl.make(Counter, trap=str(trap), log=str(tmp_path / "log"))
    with pytest.raises(ZeroDivisionError, match="own fault") as raised:
        jrl.train(small_dqn(), env, key=key, **SHORT)
    events = (tmp_path / "log").read_text()
    assert events.count("made") == events.count("closed")
    trap.unlink()
    assert jrl.resume(raised.value.run, **SHORT).steps == 600


@pytest.mark.parametrize("transform", [jax.jit, lambda f: lambda key: jax.vmap(f)(key[None])])
def test_jit_and_vmap_are_refused(transform, key):
    env = jrl.make("gymnasium/CartPole-v1")
    for use in (
        lambda key: jrl.train(small_dqn(), env, key=key, steps=100),
        lambda key: jrl.evaluate("random", env=env, key=key),
        env.reset,
    ):
        with pytest.raises(ValueError, match="steps on the host"):
            transform(use)(key)


@pytest.mark.parametrize(
    ("env", "changes", "message"),
    [
        ("gymnasium/Pendulm-v1", {}, "Pendulum-v1"),
        ("gymnasium/Pendulum-v1", {"gravity": 1}, "gravity"),
        ("gymnasium/ALE/Pong-v5", {}, "use atari/Pong"),
        (Counter(), {}, "Pass a function"),
        (Counter, {"cooperative": True}, "is for teams"),
    ],
)
def test_what_cannot_be_made_is_named(env, changes, message):
    with pytest.raises(ValueError, match=message):
        jrl.make(env, **changes)


def test_a_function_must_make_a_new_env_each_time(key):
    one = Counter()
    with pytest.raises(ValueError, match="a new env at each call"):
        jrl.train(small_dqn(), lambda: one, key=key, steps=100)


def test_a_name_takes_keywords_as_they_are_typed():
    env = jrl.make("Gymnasium/pendulum-v1", g="1.5", max_episode_steps="2e1")
    made = jrl.make(env, g=2).source.factory()
    assert (env.name, made.unwrapped.g, made.spec.max_episode_steps) == (
        "gymnasium/Pendulum-v1",
        2,
        20,
    )


@pytest.mark.long
@pytest.mark.parametrize("cls", ONLINE.values())
def test_every_algorithm_learns_on_the_host_with_memory(cls, key):
    if not cls.takes_memory:
        algo = small_agent() if cls is jrl.Agent else small(cls)
    elif hasattr(cls, "twin"):
        algo = small(cls, actor_encoder=MEMORY, sequence_length=2, burn_in=1)
    else:
        algo = (small_dqn if issubclass(cls, OffPolicy) else small_on_policy)(cls, encoder=MEMORY)
    env, best = (jrl.make(Leaving, cooperative=True), 7) if cls.for_teams else (Counter, 3)
    # To independent learners, their teammates' rewards are noise.
    steps = 8_000 if cls is jrl.IQL else 3_000
    run = jrl.train(
        algo.replace(gamma=0.5), env, key=key, steps=steps, evaluations=1, eval_episodes=2
    )
    assert run.history["eval_return"][-1] == best


def cleanrl(name="Pendulum-v1"):
    """The wrappers of CleanRL's PPO for continuous control."""
    gym = gymnasium.wrappers
    env = gym.RecordEpisodeStatistics(gym.FlattenObservation(gymnasium.make(name)))
    env = gym.NormalizeObservation(gym.ClipAction(env))
    env = gym.TransformObservation(env, lambda obs: np.clip(obs, -10, 10), env.observation_space)
    env = gym.NormalizeReward(env, gamma=0.99)
    return gym.TransformReward(env, lambda reward: np.clip(reward, -10, 10))


def exported(run, folder):
    jrl.export(folder / "policy.jax", run)
    return jax.jit(jax.export.deserialize((folder / "policy.jax").read_bytes()).call)


def returns_of(policy, env, episodes):
    env = gymnasium.wrappers.RecordEpisodeStatistics(env, episodes)
    for seed in range(episodes):
        obs, done = env.reset(seed=seed)[0], [False]
        while not any(done):
            action = np.asarray(policy(obs[None]))[0]
            assert env.action_space.contains(action)
            obs, _, *done, _ = env.step(action)
    return list(env.return_queue)


def test_a_policy_under_normalising_wrappers_scores_the_tasks_return_everywhere(key, tmp_path):
    run = jrl.train(
        small_dqn(), normalized_walk, key=key, **SHORT | {"steps": 3_000, "evaluations": 5}
    )
    assert run.history["eval_return"][-1] == 5
    assert run.history["train_return"][-1] == pytest.approx(5, abs=0.5)
    assert set(np.unique(stored(run).reward)) - {0, 1}
    jrl.save(tmp_path / "run", run)
    loaded = jrl.load(tmp_path / "run", env=normalized_walk)
    assert jrl.evaluate(loaded, key=key, episodes=3).tolist() == [5] * 3
    assert returns_of(exported(loaded, tmp_path), Walk(), 3) == [5] * 3


@pytest.mark.long
def test_cleanrls_wrappers_train_ppo_on_pendulum_with_its_true_return(key, tmp_path):
    algo, steps = jrl.preset("ppo", "Pendulum-v1")
    algo = algo.replace(normalize_observations=False, normalize_rewards=False)
    run = jrl.train(algo, cleanrl, key=key, steps=steps, evaluations=2, eval_episodes=200)
    jrl.save(tmp_path / "run", run)
    loaded = jrl.load(tmp_path / "run", env=cleanrl)
    evaluated, again = (jrl.evaluate(x, key=key, episodes=200) for x in (run, loaded))
    bare = jrl.evaluate(run, key=key, episodes=200, env="gymnasium/Pendulum-v1")
    policies = exported(loaded, tmp_path), lambda obs: algo.act(key, run.state, obs).action
    outside, acted = (returns_of(x, gymnasium.make("Pendulum-v1"), 200) for x in policies)
    np.testing.assert_allclose(outside, acted, rtol=1e-3, atol=0.01)
    assert evaluated.tolist() == again.tolist() == bare.tolist()
    assert evaluated.mean() > -300
    # Three standard errors of a difference between two sets of episodes.
    error = 3 * evaluated.std() / 10
    assert abs(run.history["eval_return"][-1] - evaluated.mean()) < error
    assert abs(np.mean(outside) - evaluated.mean()) < error
