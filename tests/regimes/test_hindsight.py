import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.envs.builtin.bit_flip import BitFlip
from jrl.testing import check_contract
from tests.helpers import MEMORY, small, small_dqn

long = pytest.mark.long


class Line(BitFlip):
    """Goals are numbers, which are reached by being equal."""

    def __init__(self):
        super().__init__(1)


class Unending(Line):
    compute_terminated = property()

    def compute_reward(self, achieved_goal, desired_goal, params=None):
        return (achieved_goal == desired_goal).all() - (
            params or self.default_params
        ).max_steps_in_episode * 1.0


def drawn(key, ends, env=None, cost=0.0, fall=None, **settings):
    """Step t of env e goes from 100e + t to the next, in a ring of 10. Episodes end at `ends`."""
    algo = small_dqn(num_envs=2, buffer_size=20, batch_size=20, hindsight_share=1, **settings)
    source, env, replay = algo.regime().source, jrl.make(env or Line()), None
    for t in range(14):
        at = jnp.float32([[t], [100 + t]])
        # The episode that ends at step 7 reaches its own goal there.
        goal = at - t + 8 if 4 < t < 8 else 0 * at - 1
        obs, later = (
            {"observation": x, "achieved_goal": x, "desired_goal": goal} for x in (at, at + 1)
        )
        flags = jnp.full(2, t in (7, fall)), jnp.full(2, t in ends)
        step = jrl.Transition(
            obs, jnp.zeros(2, int), jnp.full(2, (t == 7) - 1 - cost), later, *flags
        )
        replay = source.add(replay or source.create(algo, env, step), step)
    state = algo.init(key, env.spec, 1)
    batch = jax.vmap(lambda key: source.draw(algo, env, key, state, replay)[1])(
        jax.random.split(key, 200)
    )
    return jax.tree.map(lambda x: np.asarray(x).reshape(4_000, *x.shape[2:]), batch)


def goals_by_step(batch):
    at, goal = (batch.obs[name][:, 0, 0] for name in ("observation", "desired_goal"))
    assert (at // 100 == goal // 100).all()
    return {int(t): sorted(set((goal[at % 100 == t] % 100).tolist())) for t in set(at % 100)}


# The ring has lost steps 0 to 3, and holds 4 | 5 6 7 | 8 9 10 | 11 12 13, which is still running.
EPISODES = [[4], [5, 6, 7], [8, 9, 10], [11, 12, 13]]


@pytest.mark.parametrize("way", ["future", "final", "episode"])
@pytest.mark.parametrize("prioritized", [False, pytest.param(True, marks=long)])
def test_goals_come_from_the_stored_part_of_the_same_episode(way, prioritized, key):
    batch = drawn(key, (4, 10), hindsight=way, prioritized_replay=prioritized)
    first = {"future": lambda t, x: t, "final": lambda t, x: x[-1], "episode": lambda t, x: x[0]}
    expected = {t: [s + 1 for s in x if s >= first[way](t, x)] for x in EPISODES for t in x}
    assert goals_by_step(batch) == expected
    assert batch.info is None


def test_reward_and_end_follow_the_next_achieved_goal_and_the_rest_stays(key):
    batch = drawn(key, (4,), cost=0.25, fall=10, hindsight="episode")
    reached = (batch.next_obs["achieved_goal"] == batch.obs["desired_goal"])[..., 0]
    t = batch.obs["observation"][..., 0] % 100
    np.testing.assert_array_equal(batch.next_obs["desired_goal"], batch.obs["desired_goal"])
    np.testing.assert_array_equal(batch.reward, reached - 1.25)
    np.testing.assert_array_equal(batch.terminated, reached | (t == 10))
    assert (batch.truncated[(t == 7) & ~reached]).all()


def test_a_window_has_one_goal_up_to_the_end_of_its_episode(key):
    batch = drawn(key, (4, 10), hindsight="final", n_step=3)
    row = np.flatnonzero(batch.obs["observation"][:, 0, 0] == 9)[0]
    assert batch.obs["desired_goal"][row, :, 0].tolist() == [11, 11, -1]
    assert batch.reward[row].tolist() == [-1, 0, -1]


def test_without_compute_terminated_no_goal_ends_an_episode(key):
    batch = drawn(key, (4,), Unending(), fall=10, hindsight="episode")
    np.testing.assert_array_equal(batch.terminated, batch.obs["observation"][..., 0] % 100 == 10)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: "CartPole-v1", "achieved_goal"),
        (lambda: jrl.wrappers.repeat_action("bit_flip", 2), "RepeatAction changes"),
    ],
)
def test_an_env_that_cannot_judge_a_goal_is_refused(env, message, key):
    with pytest.raises(ValueError, match=message):
        jrl.train(jrl.DQN(hindsight="Future"), env(), key=key, steps=10)


class Reach(gymnasium.Env):
    """Its `compute_reward` takes many rows, and its `compute_terminated` only seems to."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(
            ("observation", "achieved_goal", "desired_goal"),
            gymnasium.spaces.Box(-9, 9, (2,), float),
        )
    )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.1)

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) <= 0.1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.at, self.goal), self.time = self.np_random.uniform(-1, 1, (2, 2)), 0
        return self.seen(), {}

    def seen(self):
        return {"observation": self.at, "achieved_goal": self.at, "desired_goal": self.goal}

    def step(self, action):
        self.at, self.time = self.at + 0.2 * action, self.time + 1
        goals = self.at, self.goal, {}
        won = self.compute_terminated(*goals)
        return self.seen(), self.compute_reward(*goals), won, self.time == 20, {"is_success": won}


@long
@pytest.mark.parametrize("cls", [jrl.SAC, jrl.TD3, jrl.TQC])
def test_a_numpy_goal_env_is_solved(cls):
    algo = cls(hindsight="future", gamma=0.9, tau=0.05, num_envs=1, normalize_observations=True)
    env = jrl.wrappers.track(Reach, is_success="last")
    results = jrl.sweep(algo, env, steps=8_000, seeds=1, evaluations=1)
    assert results.history["eval_is_success"].item() > 0.9


@long
def test_hindsight_solves_bits_that_plain_dqn_cannot():
    algo, env = jrl.preset("dqn", "bit_flip")[0], jrl.make("bit_flip", bits=16)
    grid = {"hindsight": [None, "future"]}
    results = jrl.sweep(algo, env, grid=grid, steps=100_000, seeds=1, evaluations=1)
    plain, helped = results.history["eval_success"].values.ravel()
    assert plain < 0.2 < 0.9 < helped


@long
@pytest.mark.parametrize(
    "algo",
    [
        small_dqn(jrl.Rainbow, hindsight="final", n_step=2),
        small_dqn(hindsight="future", encoder=MEMORY, normalize_observations=True),
        small(jrl.CrossQ, hindsight="episode"),
    ],
)
def test_the_contract_holds(algo):
    check_contract(algo, jrl.make("bit_flip", bits=4))
