import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces as gym

import jrl
from jrl import wrappers
from jrl.networks.features import flatten
from jrl.spaces import zeros
from jrl.testing import Endless
from tests.helpers import assert_close, assert_same, small, small_dqn, small_on_policy
from tests.space_envs import TASKS, Aim, MaskedAim, TeamAim, best

SIDES = np.array([[-1.0], [1.0]])
ALGOS = {
    "ppo": small_on_policy(num_envs=16, batch_size=128, n_epochs=4, learning_rate=5e-3),
    "sac": small(jrl.SAC, num_envs=2, batch_size=64),
    "td3": small(jrl.TD3, num_envs=2, batch_size=64, exploration_noise=0.4),
    "dqn": small_dqn(),
    "pqn": small_on_policy(jrl.PQN),
}
STEPS = {"ppo": 40_000, "sac": 12_000, "td3": 12_000, "dqn": 2_000, "pqn": 4_000}
QUICK = [("dqn", "start")]
LONG = [("pqn", "start"), *((algo, task) for algo in ("ppo", "sac", "td3") for task in TASKS)]


def trained(name, env, key):
    return jrl.train(ALGOS[name], env, key=key, steps=STEPS[name], evaluations=1, eval_episodes=1)


@pytest.mark.parametrize(
    ("name", "task"), [*QUICK, *(pytest.param(*each, marks=pytest.mark.long) for each in LONG)]
)
def test_the_best_action_is_found_in_each_space(name, task, key):
    run = trained(name, Aim(task), key)
    assert_close(run.algo.act(key, run.state, SIDES).action, best(task), atol=0.2)


@pytest.mark.parametrize("name", ["ppo", "sac"])
@pytest.mark.long
def test_a_mask_on_one_part_of_a_mixed_action_holds_through_an_export(name, key, tmp_path):
    run = trained(name, MaskedAim(), key)
    flags = np.ones((2, 9), bool)
    flags[0, 1] = False
    obs = {"observation": SIDES.astype(np.float32), "action_mask": {"multi": flags}}
    action, wanted = run.algo.act(key, run.state, obs).action, best("dict")
    wanted["multi"][0, 0] = 0
    assert_close(action, wanted, atol=0.2)
    jrl.export(tmp_path / "policy", run)
    assert_close(jax.export.deserialize((tmp_path / "policy").read_bytes()).call(obs), action)


@pytest.mark.long
def test_a_team_finds_the_best_mixed_actions(key):
    run = jrl.train(small(jrl.MADDPG, num_envs=2), TeamAim("tuple"), key=key, steps=10_000)
    obs = {"agents": {"pair": SIDES[:, None].repeat(2, axis=1)}}
    wanted = jax.tree.map(lambda x: x[:, None].repeat(2, axis=1), best("tuple"))
    assert_close(run.algo.act(key, run.state, obs).action["pair"], wanted, atol=0.2)


@pytest.mark.parametrize("cls", [jrl.DQN, jrl.PQN])
@pytest.mark.parametrize(
    ("task", "named"),
    [
        ("multi", r"MultiDiscrete\(\[2, 4, 3\]"),
        ("bits", r"MultiBinary\(4\)"),
        ("integers", r"Box\(-2, 2, \(2,\), int32\)"),
        ("tuple", "Tuple"),
        ("dict", "Dict"),
    ],
)
def test_q_learning_refuses_what_it_cannot_list_by_name(cls, task, named, key):
    with pytest.raises(ValueError, match=f"{cls.__name__} needs discrete actions.*{named}"):
        jrl.train(cls(), Aim(task), key=key, steps=10_000)


def test_random_play_is_uniform_over_what_is_allowed(key):
    spec = jrl.make(MaskedAim()).spec
    obs = zeros(spec.observation, 6000)
    obs["action_mask"]["multi"] = jnp.tile(jnp.array([1, 0, 1, 1, 0, 1, 1, 1, 1], bool), (6000, 1))
    action = spec.random_action(key, obs)
    columns = [*action["multi"].T, action["integers"][:, 0], action["turn"][1]]
    allowed = [0], [5, 6, 8], [-1, 0, 1], [-2, -1, 0, 1, 2], [1, 2, 3]
    for column, values in zip(columns, allowed, strict=True):
        seen, times = np.unique(column, return_counts=True)
        assert column.dtype == np.int32
        assert list(seen) == values
        assert_close(times / 6000, 1 / len(values), atol=0.03)


@pytest.mark.parametrize(
    ("task", "action", "message"),
    [
        ("start", [2], "from -1 to 1, not 2"),
        ("multi", [[1, 4, 0]], "from 5 to 8, not 4"),
        ("tuple", [[0.5]], "a tuple of 2 parts"),
    ],
)
def test_an_action_outside_its_space_is_refused(task, action, message, key):
    algo, spec = small(jrl.DDPG), jrl.make(Aim(task)).spec
    state = jax.eval_shape(lambda: algo.init(key, spec, 10)).replace(spec=spec)
    with pytest.raises(ValueError, match=message):
        algo.q_values(state, SIDES[:1], action)


class Dials(Endless):
    def get_obs(self, state, params=None, key=None):
        return jnp.array([state.time % 2, 7]), 3 + state.time % 2

    def observation_space(self, params):
        return gym.Tuple([gym.MultiDiscrete([2, 3], start=[0, 5]), gym.Discrete(2, start=3)])


def test_observed_choices_are_one_hot_from_their_start_in_each_frame(key):
    env = wrappers.stack_frames(Dials(), 2)
    obs = env.step(key, env.reset(key)[1], 0).obs
    assert_same(obs, (np.array([0, 7, 1, 7]), np.array([3, 4])))
    wanted = [1, 0, 0, 0, 1, 0, 1, 0, 0, 1, 1, 0, 0, 1]
    assert list(flatten(env.spec.observation, obs)) == wanted


def test_a_joined_mask_for_keys_that_have_no_order_is_refused():
    spaces = {"z": jrl.spaces.Discrete(3), "a": jrl.spaces.Discrete(3)}
    with pytest.raises(ValueError, match="a mask for each key"):
        jrl.distributions.distribution(spaces, np.zeros((1, 6)), np.ones((1, 6)))


def test_a_frame_stack_leaves_masks_by_part_alone():
    mask = jrl.wrappers.stack_frames(MaskedAim(), 2).spec.observation["action_mask"]
    assert mask["multi"].shape == (9,)
