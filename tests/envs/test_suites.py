"""The heavy suites, each against its own steps. `make test-long` installs them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.core.memory import tree_bytes
from jrl.envs import suites
from jrl.hosted.terms import SCORE
from jrl.training import stages
from tests.helpers import TINY, assert_close, pool_of, small_dqn, small_on_policy

pytestmark = pytest.mark.long
# Sokoban downloads its levels.
JUMANJI = """BinPack-v2 CVRP-v1 Cleaner-v0 Connector-v3 FlatPack-v0 Game2048-v1 GraphColoring-v1
JobShop-v0 Knapsack-v1 LevelBasedForaging-v0 MMST-v0 Maze-v0 Minesweeper-v0 MultiCVRP-v0 PacMan-v1
RobotWarehouse-v0 RubiksCube-v0 SearchAndRescue-v0 SlidingTilePuzzle-v0 Snake-v1 Sudoku-v0 TSP-v1
Tetris-v0"""


@pytest.fixture(autouse=True)
def suites_promote_ranks():
    with jax.numpy_rank_promotion("allow"):
        yield


def test_playground_steps_as_it_does_itself_and_starts_each_episode_afresh(key):
    env = jrl.make("playground/cartpoleswingup", max_steps_in_episode=2)
    theirs, step, action = env.source.env, jax.jit(env.step_with_info), jnp.array([0.5])
    (obs, state), expected = jax.jit(env.reset)(key), jax.jit(theirs.reset)(key)
    firsts, upright = [obs], 0
    assert_close(obs, expected.obs)
    for time in range(4):
        result, info = step(jax.random.key(time), state, action)
        if time < 2:
            expected = jax.jit(theirs.step)(expected, action)
            assert_close((result.next_obs, result.reward), (expected.obs, expected.reward))
            upright += expected.metrics["reward/small_control"]
            assert_close(info["tracked_in_episode"]["reward_small_control"], upright)
        assert (result.terminated, result.truncated) == (False, time % 2 == 1)
        state, firsts = result.state, firsts + [result.obs] * (time % 2)
    assert len(np.unique(firsts, axis=0)) == 3
    assert jrl.make(theirs).params.max_steps_in_episode == 1_000


def test_playgrounds_object_on_warp_is_its_name_in_float32(key):
    from mujoco_playground import dm_control_suite

    def program(env):
        def play(key):
            return env.step(key, env.reset(key)[1], jnp.ones(1))

        return jax.jit(jax.vmap(play)).lower(jax.random.split(key)).as_text()

    theirs = dm_control_suite.load("CartpoleSwingup")
    text = program(jrl.make(theirs))
    assert text == program(jrl.make("playground/CartpoleSwingup"))
    assert theirs.mjx_model.impl.value == theirs._config.impl == "warp"
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("name", ["BallInCup", "FingerSpin", "HopperStand", "HumanoidWalk"])
def test_a_model_that_leaves_warp_keeps_only_the_users_edits(name):
    from mujoco_playground import dm_control_suite

    from jrl.envs.adapters.from_playground import from_object

    theirs, edit = dm_control_suite.load(name), {"opt.gravity": jnp.zeros(3), "opt.iterations": 3}
    theirs._mjx_model = theirs.mjx_model.tree_replace(edit)
    expected = dm_control_suite.load(name, config_overrides={"impl": "jax"}).mjx_model
    assert_close(from_object(theirs).env.mjx_model, expected.tree_replace(edit), atol=0)


def test_playgrounds_wrappers_are_honoured_or_refused(key):
    from mujoco_playground import dm_control_suite, wrapper

    class Paying(wrapper.Wrapper):
        def step(self, state, action):
            return self.env.step(state, action).replace(reward=jnp.float32(7))

    theirs = dm_control_suite.load("CartpoleSwingup")
    theirs._mjx_model = theirs.mjx_model.tree_replace({"opt.gravity": jnp.zeros(3)})
    env = jrl.make(wrapper.wrap_for_brax_training(Paying(theirs), 10, action_repeat=4))
    assert env.params.max_steps_in_episode == 3
    assert not env.source.env.mjx_model.opt.gravity.any()

    def step(state, _):
        result = env.step(key, state, jnp.zeros(1))
        return result.state, (
            result.reward,
            result.terminated,
            result.truncated,
            state.inner.data.time,
        )

    steps = jax.jit(lambda: jax.lax.scan(step, env.reset(key)[1], length=4)[1])()
    assert_close(np.stack(steps), np.array([[28] * 4, [0] * 4, [0, 0, 1, 0], [0, 0.04, 0.08, 0]]))
    history = jax.eval_shape(lambda: jrl.train(small_on_policy(), env, key=key, steps=1).history)
    assert "eval_reward_upright" in history
    with pytest.raises(ValueError, match="Put Paying around one env"):
        jrl.make(Paying(wrapper.wrap_for_brax_training(theirs)))
    with pytest.raises(ValueError, match="Leave out randomization_fn"):
        jrl.make(wrapper.wrap_for_brax_training(theirs, randomization_fn=lambda x: (x, None)))


def test_jumanjis_wrappers_are_honoured_or_refused(key):
    import jumanji
    from jumanji import wrappers

    class Paying(wrappers.Wrapper):
        def step(self, state, action):
            state, timestep = self._env.step(state, action)
            return state, timestep.replace(reward=jnp.float32(7))

    class Resetting(wrappers.AutoResetWrapper):
        pass

    theirs = jumanji.make("Snake-v1", time_limit=1)
    env = jrl.make(wrappers.VmapWrapper(Paying(wrappers.AutoResetWrapper(theirs))))
    step = jax.jit(lambda: env.step(key, env.reset(key)[1], 0))()
    assert (step.reward, step.next_obs["step_count"], step.obs["step_count"]) == (7, 1, 0)
    with pytest.raises(ValueError, match="Resetting batches or resets"):
        jrl.make(Resetting(theirs))
    with pytest.raises(ValueError, match="Put Paying around one env"):
        jrl.make(Paying(wrappers.VmapAutoResetWrapper(theirs)))


def test_a_wrapper_around_craftax_is_honoured_and_its_limit_truncates(key):
    from craftax.craftax_env import make_craftax_env_from_name

    from tests.envs.test_from_old_gymnax import Wrapper

    class Paying(Wrapper):
        def step(self, *inputs):
            obs, state, _, done, info = self._env.step(*inputs)
            return obs, state, 7.0, done, info

    theirs = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=True)
    env = jrl.make(Paying(theirs), max_timesteps=1)
    step = jax.jit(lambda: env.step(key, env.reset(key)[1], 0)[2:5])()
    assert step == (7, False, True)


def test_pongs_preset_comes_with_its_keywords_unless_they_are_given():
    from jrl.presets import preset_keywords

    def stickiness(env, **changes):
        return jrl.preset("pqn", env, **changes).env.source.keywords["repeat_action_probability"]

    assert stickiness("atari/Pong") == 0
    assert stickiness("atari/Pong", repeat_action_probability=0.25) == 0.25
    assert preset_keywords(["dqn"], jrl.make("atari/Pong")) == {}


def test_jumanji_steps_as_it_does_itself_and_its_discount_tells_the_ends_apart(key):
    import jumanji.wrappers

    theirs = jumanji.make("Game2048-v1")
    env = jrl.make(jumanji.wrappers.AutoResetWrapper(theirs))
    (obs, state), (inner, timestep) = env.reset(key), theirs.reset(jax.random.key_data(key))
    ours, their_step = jax.jit(env.step_with_info), jax.jit(theirs.step)
    while not timestep.last():
        action = obs["action_mask"].argmax()
        (step, info), (inner, timestep) = ours(key, state, action), their_step(inner, action)
        assert_close(
            (step.next_obs, step.reward), (timestep.observation._asdict(), timestep.reward)
        )
        obs, state = step.obs, step.state
    assert (step.terminated, step.truncated) == (True, False)
    assert info["highest_tile"] == timestep.extras["highest_tile"] > 16

    foraging = jrl.make("jumanji/LevelBasedForaging-v0", time_limit=1)
    step = foraging.step(key, foraging.reset(key)[1], np.zeros(2, int))
    assert (step.terminated, step.truncated) == (False, True)


def test_a_joint_mask_makes_one_choice_of_all_combinations(key):
    env = jrl.make("jumanji/Minesweeper-v0")
    step = env.step(key, env.reset(key)[1], 23)
    assert np.flatnonzero(~step.next_obs["action_mask"]).tolist() == [23]
    assert step.next_obs["board"][2, 3] >= 0


@pytest.mark.parametrize("name", JUMANJI.split())
def test_every_jumanji_env_fits_ppo(name, key):
    algo = small_on_policy()
    history = jax.eval_shape(lambda: jrl.train(algo, f"jumanji/{name}", key=key, steps=1).history)
    assert history["eval_return"].shape == (1,)


@pytest.mark.parametrize(
    ("name", "channels"), [("RubiksCube-v0", 6), ("FlatPack-v0", 25), ("Snake-v1", 5)]
)
def test_jumanjis_pictures_need_no_declaration(name, channels, key):
    spec = jrl.make(f"jumanji/{name}").spec
    params = jrl.tree.by_path(jax.eval_shape(lambda: jrl.PPO().init(key, spec, 1).learner.params))
    assert {x.shape[2] for path, x in params.items() if "conv_0/kernel" in path} == {channels}


def test_a_jumanji_run_goes_through_vmap_a_checkpoint_and_render(key, tmp_path):
    def train(key):
        return jrl.train(small_dqn(), "jumanji/Game2048-v1", key=key, steps=200, evaluations=1)

    runs = jax.vmap(train)(jax.random.split(key))
    assert (runs.history["eval_highest_tile"] >= 16).all()
    jrl.save(tmp_path, jax.tree.map(lambda x: x[0], runs))
    frames = jrl.render(jrl.load(tmp_path), key=key, max_steps=2).frames
    assert (frames[0] != frames[1]).any()


def test_craftax_steps_as_it_does_itself_and_its_limit_is_a_truncation(key):
    env = jrl.make("craftax/Craftax-Classic-Symbolic-v1", max_timesteps=2)
    theirs, step = env.source.env, jax.jit(env.step)
    (obs, state), (expected, inner) = jax.jit(env.reset)(key), theirs.reset(key, env.params)
    assert_close(obs, expected)
    for time in range(2):
        before, result = state, step(key, state, 1)
        expected, inner, reward, done, _ = theirs.step(
            jax.random.split(key)[0], inner, 1, env.params
        )
        assert_close((result.next_obs, result.reward), (expected, reward))
        assert (result.terminated, result.truncated, done) == (False, time, time)
        state = result.state
    assert (state.inner.map != inner.map).any()
    lava = before.inner.replace(map=jnp.full_like(inner.map, 14))
    assert step(key, before._replace(inner=lava), 0).terminated
    shapes = jax.eval_shape(lambda: jrl.train(small_on_policy(), env, key=key, steps=1).history)
    assert "eval_achievements" in shapes


def test_atari_steps_as_ale_does():
    from ale_py.vector_env import AtariVectorEnv

    env = jrl.make("atari/spaceinvaders", max_num_frames_per_episode=800)
    options = {"repeat_action_probability": 0.25, "reward_clipping": False}
    theirs = AtariVectorEnv("space_invaders", 1, max_num_frames_per_episode=800, **options)
    pool, presses, lives = pool_of(env, 1), 2, 3
    np.testing.assert_array_equal(pool.reset([3]), theirs.reset(seed=3)[0])
    for action in np.random.default_rng(0).integers(6, size=(250, 1)):
        step = pool.step(action, np.ones(1, bool))
        # A game and each life begin with two presses of fire.
        obs, reward, _, truncated, info = theirs.step(np.array([1]) if presses > 0 else action)
        presses, lives = 2 if info["lives"][0] < lives else presses - 1, info["lives"][0]
        np.testing.assert_array_equal(step.next_obs, obs)
        assert (step.info[SCORE], step.truncated) == (reward, truncated)
        if truncated:
            break
    assert truncated
    pool.close()


def test_atari_learns_from_clipped_rewards_and_lives_and_scores_whole_games(key, tmp_path):
    env = jrl.make("atari/SpaceInvaders", episodic_life=True)
    algo = small_dqn(num_envs=1, buffer_size=1_200, learning_starts=1_190, batch_size=2)
    run = jrl.train(algo, env, key=key, steps=1_200, evaluations=1, eval_episodes=1)
    steps = jax.tree.map(lambda x: x[:, 0], run.replay.read(jnp.arange(1_200)))
    goes_on = (steps.obs[1:] == steps.next_obs[:-1]).all(axis=(1, 2, 3))
    ends = np.flatnonzero(~goes_on) + 1
    assert steps.terminated[: ends[-1]].sum() == 3 * len(ends)
    assert run.history["train_length"][0] == pytest.approx(ends[-1] / len(ends))
    assert steps.reward.max() == 1
    assert run.history["train_return"][0] >= 5 * steps.reward[: ends[-1]].sum() / len(ends)
    jrl.save(tmp_path, run)
    assert jrl.resume(jrl.load(tmp_path), steps=2, evaluations=1, eval_episodes=1).steps == 1_202
    assert jrl.render(run, key=key, max_steps=3).frames.shape == (3, 336, 252, 3)


def test_replay_of_100_000_atari_transitions_takes_under_a_gigabyte(key):
    loop = stages.loop_shapes(jrl.DQN(encoder=TINY), jrl.make("atari/Pong"), key)
    assert 100_000 * 84 * 84 < tree_bytes(loop.replay) < 0.85e9


@pytest.mark.parametrize("suite", suites.SUITES)
def test_an_unknown_name_gets_a_suggestion(suite):
    name = suites.adapter(suite).names()[0]
    with pytest.raises(ValueError, match=name):
        jrl.make(f"{suite}/{name}x")
