"""What a Python env brings along, and what becomes of it. No test here compiles a run."""

import contextlib
import random

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces, vector
from gymnasium import wrappers as gym

import jrl
from jrl import wrappers
from jrl.hosted.terms import LIFE_LOST, SCORE
from tests.helpers import pool_of
from tests.host_envs import Counter, Leaving
from tests.storage.own_hosts import Walk

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")


def played(env, steps=4, count=2, action=1, seed=0):
    """Return the first observations, and the outcomes `[steps, count]`."""
    with contextlib.closing(pool_of(env, count)) as pool:
        first = pool.reset([seed + 10 * i for i in range(count)])
        actions = np.full(count, action) if np.isscalar(action) else action
        outcomes = [pool.step(actions, np.ones(count, bool)) for _ in range(steps)]
    return first, jax.tree.map(lambda *x: np.stack(x), *outcomes)


def sync(make):
    return lambda: vector.SyncVectorEnv([make] * 2)


def processes(make, **options):
    return lambda: vector.AsyncVectorEnv([make] * 2, **options)


def clipped(env):
    return gym.TransformObservation(env, lambda x: np.clip(x, -10, 10), env.observation_space)


def normalized():
    return clipped(gym.NormalizeObservation(Walk()))


@pytest.mark.parametrize(
    "make",
    [
        normalized,
        sync(normalized),
        processes(normalized),
        lambda: gym.FrameStackObservation(normalized(), 2),
        lambda: gym.vector.NormalizeObservation(sync(Walk)()),
        lambda: gym.vector.TransformObservation(
            gym.vector.NormalizeObservation(processes(Walk)()), lambda x: np.clip(x, -5, 5)
        ),
    ],
)
def test_jrl_takes_over_from_a_normalizer_and_the_clip_after_it(make):
    first, steps = played(make, steps=12)
    assert set(np.unique([first, *steps.obs, *steps.next_obs])) == {99, 101}
    assert jrl.make(make).spec.standardized


def test_a_frozen_normalizer_is_part_of_the_env():
    def frozen():
        env = gym.NormalizeObservation(Walk())
        env.obs_rms.mean[:], env.update_running_mean = 100, False
        return env

    assert set(np.unique(played(frozen, steps=12)[1].obs)) == {-1, 1}
    assert not jrl.make(frozen).spec.standardized


def test_what_computes_with_normalised_observations_is_refused():
    with pytest.raises(ValueError, match="Apply NormalizeObservation after that wrapper"):
        jrl.make(lambda: gym.TransformObservation(normalized(), np.tanh, None))


class Centred(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen = []

    def observation(self, obs):
        self.seen.append(obs.copy())
        return obs - np.mean(self.seen, axis=0)


class Noisy(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.sources = [np.random.default_rng()]

    def observation(self, obs):
        return obs + self.sources[0].random()


@pytest.mark.parametrize("batch", [lambda make: make, sync])
def test_a_users_wrapper_that_learns_is_refused_and_one_that_is_random_is_not(batch):
    with pytest.raises(ValueError, match="wrapper Centred depend on earlier episodes"):
        jrl.make(batch(lambda: Centred(Counter())))
    assert jrl.make(batch(lambda: Noisy(Counter()))).spec.observation.shape == (2,)


class Bored(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward / (1 + self.steps)


def tenth(env):
    return gym.TransformReward(env, lambda x: x / 10)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.NormalizeReward(Counter()),
        lambda: gym.ClipReward(Counter(), 0, 0.5),
        lambda: tenth(gym.NormalizeReward(Counter())),
        lambda: tenth(gym.RecordEpisodeStatistics(Counter())),
        lambda: Bored(Counter()),
        processes(lambda: gym.NormalizeReward(Counter())),
        lambda: gym.vector.NormalizeReward(sync(Counter)()),
        lambda: gym.vector.DictInfoToList(gym.vector.ClipReward(sync(Counter)(), 0, 0.5)),
    ],
)
def test_the_score_is_the_tasks_own_and_learning_has_the_wrappers(make):
    steps = played(make)[1]
    assert (steps.info[SCORE] == 1).all()
    assert (steps.reward != 1).all()


def test_a_fixed_change_of_reward_with_no_recorder_beneath_is_part_of_the_task():
    steps = played(lambda: tenth(Counter()))[1]
    assert SCORE not in steps.info
    assert (steps.reward == np.float32(0.1)).all()


class Lives(gymnasium.Wrapper):
    """Every step costs a life, as in Stable-Baselines3's EpisodicLifeEnv."""

    is_over = True

    def step(self, action):
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        self.is_over = terminated or truncated
        return self.obs, reward, True, truncated, info

    def reset(self, **options):
        return self.env.reset(**options) if self.is_over else (self.obs, {})


@pytest.mark.parametrize("batch", [lambda make: make, sync])
def test_a_lost_life_ends_no_episode_of_the_task(batch):
    steps = played(batch(lambda: Lives(gym.RecordEpisodeStatistics(Counter()))))[1]
    assert steps.info[LIFE_LOST][:, 0].tolist() == [True, True, False, True]
    assert (steps.terminated | steps.truncated)[:, 0].tolist() == [False, False, True, False]


def test_clipped_actions_keep_their_bounds():
    def make():
        return gym.NormalizeReward(gym.ClipAction(gymnasium.make("Pendulum-v1")))

    assert str(jrl.make(make).spec.action) == str(jrl.make(sync(make)).spec.action)
    assert str(jrl.make(make).spec.action) == "Box(-2, 2, (1,))"


class Shows(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, space, value, reward=0):
        self.observation_space, self.value, self.reward = space, value, reward

    def reset(self, seed=None, options=None):
        return self.value, {}

    def step(self, action):
        return self.value, self.reward, False, False, {}


PIXELS = spaces.Box(0, 255, (8, 8, 3), np.uint8)


@pytest.mark.parametrize("batch", [lambda make: make, sync])
@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (PIXELS, np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\), and not \(8, 8, 3\)"),
        (PIXELS, np.full((8, 8, 3), 0.5), "float64 value 0.5, which its dtype uint8"),
        (PIXELS, np.full((8, 8, 3), 256), "int64 value 256"),
        (spaces.Discrete(2), 2, r"2, which is not in Discrete\(2\)"),
        (spaces.Dict({"a": PIXELS}), {"a": np.zeros(3)}, r"observation\['a'\] has shape \(3,\)"),
        (spaces.Dict({"a": spaces.Discrete(2)}), {"a": 0, "b": 0}, r"keys \['a'\], not \['a', 'b'"),
        (spaces.Box(0, 1, (1,)), None, "must hold numbers"),
    ],
)
def test_what_does_not_fit_its_space_is_refused(batch, space, value, message):
    with pytest.raises(ValueError, match=message):
        jrl.make(batch(lambda: Shows(space, value)))


def test_what_fits_after_a_cast_or_as_a_column_is_taken():
    space = spaces.Box(0, 255, (2,), np.uint8)
    assert played(lambda: Shows(space, [[3.0], [4.0]], np.ones(1)))[0].tolist() == [[3, 4]] * 2


class Numbered(Leaving):
    def step(self, actions):
        obs, rewards, *rest = super().step(actions)
        return obs, dict(enumerate(rewards.values())), *rest


def test_rewards_under_other_keys_than_the_agents_are_refused():
    with pytest.raises(ValueError, match=r"rewards must be by agent.*the keys \[0, 1, 2\]"):
        jrl.make(Numbered)


class Late(Leaving):
    """`base` comes after the first step, and may only take action 1."""

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["scout_0"], 0
        return self._obs(self.agents), {}

    def step(self, actions):
        assert actions.get("base", 1) == 1
        self.time += 1
        present, over = ["scout_0", "base"], self.time == 3
        self.agents, flags = [] if over else present, dict.fromkeys(present, over)
        return self._obs(present), {}, flags, {}, {"base": {"action_mask": [0, 1]}}


def test_the_mask_of_an_agent_that_comes_late_holds():
    steps = played(Late, 2, 1, {"scout": np.ones((1, 2), int), "base": np.ones((1, 1), int)})[1]
    assert steps.obs["agents"]["base"]["action_mask"].tolist() == [[[[0, 1]]]] * 2
    assert steps.obs["alive"]["base"].all()


class MaskedLater(Counter):
    def __init__(self, after):
        super().__init__()
        self.after = after

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"action_mask": [0, 1]} if self.steps > self.after else {}


class MaskedByMethod(Counter):
    def action_masks(self):
        return [False, True]


def test_a_mask_holds_wherever_it_is_reported_or_else_is_refused():
    for make in lambda: MaskedLater(0), MaskedByMethod, sync(MaskedByMethod):
        assert played(make, 1)[1].obs["action_mask"].tolist() == [[[0, 1]] * 2]
    with pytest.raises(ValueError, match="begun to report an action_mask"):
        played(lambda: MaskedLater(20), 30)


class Remembering(vector.VectorWrapper):
    """It shows the steps since its last reset, which it takes to be that of all envs."""

    def reset(self, **options):
        self.steps = 0
        return super().reset(**options)

    def step(self, actions):
        obs, *rest = super().step(actions)
        self.steps += 1
        return np.c_[np.full(len(obs), self.steps), obs[:, 1]], *rest


@pytest.mark.parametrize(
    "make",
    [
        processes(Counter, shared_memory=False),
        processes(Counter, autoreset_mode="SameStep"),
        lambda: gym.vector.DictInfoToList(gym.vector.RecordEpisodeStatistics(sync(Counter)())),
        lambda: Remembering(processes(Counter, shared_memory=False)()),
    ],
)
def test_every_step_of_a_vector_env_is_a_true_one(make):
    steps = played(make, 6, action=np.array([0, 1]))[1]
    assert steps.next_obs[..., 0].T.tolist() == [[1, 2] * 3, [1, 2, 3] * 2]
    assert steps.reward.T.tolist() == steps.info["pressed"].T.tolist() == [[0] * 6, [1] * 6]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_wrappers_inside_make_vec_are_seen(mode):
    def make():
        return gymnasium.make_vec("CartPole-v1", 2, mode, wrappers=[gym.NormalizeReward])

    assert (played(make)[1].info[SCORE] == 1).all()


class Draws(Counter):
    """Each kind draws its episode's number in another of the ways that people write."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.made, self.fixed = kind, np.random.random(), np.random.default_rng(0)
        self.unseeded, self.sampled = random.Random(), spaces.Box(0, 1)

    def reset(self, seed=None, options=None):
        if self.kind == "reseeds the global":
            np.random.seed(seed)
        self.own = np.random.default_rng(seed) if self.kind == "makes its own" else None
        draws = {
            "python": random.random,
            "constructor": lambda: self.made + np.random.random(),
            "fixed": self.fixed.random,
            "unseeded": self.unseeded.random,
            "space": lambda: self.sampled.sample()[0],
            "makes its own": self.own and self.own.random,
        }
        self.array[:] = 0, draws.get(self.kind, np.random.random)()
        return self.array, {}


KINDS = "global", "python", "constructor", "fixed", "unseeded", "space"


@pytest.mark.parametrize(
    ("kind", "batch"),
    [(kind, lambda make: make) for kind in (*KINDS, "reseeds the global", "makes its own")]
    + [("constructor", processes), ("makes its own", sync)],
)
def test_the_same_seed_gives_the_same_episodes_and_no_two_are_alike(kind, batch):
    env = jrl.make(batch(lambda: Draws(kind)))
    np.random.seed(1), random.seed(1)
    first, again, other = (played(env, 9, seed=seed)[1].obs[::3, :, 1] for seed in (0, 0, 5))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique([first, other])) == 12
    # The caller's own streams are untouched.
    assert np.random.random() == np.random.RandomState(1).random()
    assert random.random() == random.Random(1).random()


def test_copies_may_not_share_the_env_inside():
    one = Counter()
    for make in lambda: gym.TimeLimit(one, 2), sync(lambda: one):
        with pytest.raises(ValueError, match="a new env at each call"):
            played(make)


class Reports(Counter):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"gap": -5.0} if self.array[0] == 2 else {}


@pytest.mark.parametrize(
    ("way", "expected"), [("last", -5), ("max", -5), ("sum", -5), (("mean", 1), -1)]
)
def test_a_step_that_lacks_a_tracked_key_has_no_say(way, expected, key):
    env = wrappers.track(Reports, gap=way)
    scores = jrl.evaluate(lambda key, obs: 1, env=env, key=key, episodes=1, metrics=True)
    assert scores["gap"] == expected


@pytest.mark.parametrize("keys", [{"gap": "mean"}, {"gapp": "last"}, {"gapp": "sum"}])
def test_a_tracked_key_whose_value_cannot_be_known_is_refused(keys):
    with pytest.raises(ValueError, match=r"lacked it in a .* declare that"):
        played(wrappers.track(Reports, **keys))


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: wrappers.repeat_action("CartPole-v1", 10**6), "limit is 10,000"),
        (lambda: wrappers.repeat_action(wrappers.repeat_action(Counter, 20), 20), "limit is 100"),
        (lambda: wrappers.stack_frames("CartPole-v1", 10**9), "limit is 10,000,000"),
    ],
)
def test_a_wrapper_past_its_limit_is_refused(wrap, message):
    with pytest.raises(ValueError, match=message):
        wrap()
