"""From arrays to episodes, against transitions that are worked out by hand."""

import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.data import log
from jrl.spaces import Box, Discrete, MultiDiscrete
from tests.helpers import assert_same

# Episodes of 2 rows that terminate, of 3 that a time limit cuts, and of 2 where the log stops.
LOG = {
    "obs": np.float32([[0], [1], [10], [11], [12], [20], [21]]),
    "action": np.int32([0, 1, 1, 0, 1, 0, 1]),
    "reward": np.float32([1, 2, 3, 4, 5, 6, 7]),
    "terminated": np.arange(7) == 1,
    "truncated": np.arange(7) == 4,
}
NO_FLAGS = {"terminated": None, "truncated": None}


def made(**changes):
    return jrl.Dataset.from_arrays(**LOG | changes)


def changed(name, row, value):
    values = LOG[name].astype(type(value) if isinstance(value, float) else object)
    values[row] = value
    return {name: values}


def rows(data):
    steps = data.transitions()
    columns = steps.obs[:, 0], steps.reward, steps.terminated, steps.truncated
    return np.column_stack(columns).astype(int).tolist()


def test_no_transition_leads_into_the_next_episode_and_a_cut_is_no_termination():
    data = made()
    assert rows(data) == [[0, 1, 0, 0], [1, 2, 1, 0], [10, 3, 0, 0], [11, 4, 0, 1], [20, 6, 0, 1]]
    assert data.transitions().next_obs[:, 0].tolist() == [1, 1, 11, 12, 21]
    assert (len(data), data.returns.tolist(), data.lengths.tolist()) == (5, [3, 12, 13], [2, 2, 1])


@pytest.mark.parametrize(
    "changes",
    [
        {"next_obs": LOG["obs"] + 1},
        {"obs": [0, 1, 2, 10, 11, 12, 13, 20, 21, 22]},
    ],
)
def test_with_last_observations_every_row_is_a_transition(changes):
    steps = made(**changes).transitions()
    np.testing.assert_array_equal([steps.obs, steps.next_obs], [LOG["obs"], LOG["obs"] + 1])
    assert np.flatnonzero(steps.truncated).tolist() == [4, 6]


def test_a_jump_in_the_observations_cuts_an_episode_and_printing_tells_of_it():
    data = made(next_obs=LOG["obs"] + 1, truncated=None)
    assert data.lengths.tolist() == [2, 3, 2]
    assert "1 of the cuts" in repr(data)


ENDS = LOG["terminated"] | LOG["truncated"]
SHUFFLED = [1, 0, 4, 2, 6, 3, 5]


@pytest.mark.parametrize(
    "changes",
    [
        {name: x.astype(np.float64).reshape(7, 1) for name, x in LOG.items()},
        {name: x.tolist() for name, x in LOG.items()},
        {"terminated": ["False", "TRUE", *[" false"] * 5]},
        {"truncated": None, "done": ENDS},
        {"terminated": None, "done": ENDS},
        NO_FLAGS | {"done": ENDS, "time_limit": "3"},
        {"truncated": None, "episode": list("bbaaacc")},
        {"truncated": None, "step": [0, 1, 0, 1, 2, 0, 1]},
        {name: x[SHUFFLED] for name, x in LOG.items()}
        | {"episode": list("aabbcbc"), "step": [1, 0, 2, 0, 1, 1, 0]},
    ],
)
def test_logs_as_people_save_them_are_the_same_data(changes):
    assert_same(made(**changes), made())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (changed("obs", 3, np.nan), r"row 3, obs\[0\] is nan"),
        (changed("reward", 2, 1e300), "row 2, reward is 1e.300, and not a finite"),
        (changed("reward", 5, "n/a"), "row 5, reward is 'n/a', which is not a number"),
        (changed("terminated", 2, 0.5), "row 2, terminated is 0.5, but a flag"),
        (changed("action", 4, 2.0) | {"action_space": Discrete(2)}, "row 4, action is 2.0, outs"),
        (changed("action", 4, 0.5) | {"action_space": Discrete(2)}, "row 4, .* whole numbers"),
        ({"action_space": Box(0, 0.9, (1,))}, r"row 1, action\[0\] is 1, outside .* 3 later rows"),
        ({"obs": [[0]] * 6 + [[0, 1]]}, r"row 6, obs has shape \(2,\)"),
        ({"reward": [1, 2]}, "reward has 2 rows, but it needs 7"),
        ({"obs": np.zeros(8)}, "obs has 8 rows, but action has 7"),
        (NO_FLAGS, "Nothing says where episodes end"),
        (NO_FLAGS | {"done": ENDS}, "which ends are time limits"),
        ({"time_limit": 2}, "row 4, the episode's length is 3"),
        ({"episode": list("aabbbac")}, "row 5, episode is 'a', which has ended"),
        ({"step": [0, 1, 0, 1, 3, 0, 1]}, "row 4, step is 3.0, so a step .* is missing"),
        ({"spec": "CartPole-v1"}, "spec must be a Spec"),
    ],
)
def test_a_bad_log_is_refused_with_its_row_and_column(changes, message):
    with pytest.raises(ValueError, match=message):
        made(**changes)


def test_too_many_rows_are_refused_before_any_is_read():
    many = np.broadcast_to(np.float32(np.nan), log.MAX_ROWS + 1)
    with pytest.raises(ValueError, match="the limit is 20,000,000"):
        jrl.Dataset.from_arrays(many, many, many, many)


@pytest.mark.parametrize(
    ("action", "space"),
    [
        (LOG["action"] * 3 - 1, Discrete(4, start=-1)),
        (np.column_stack([LOG["action"], 2 * LOG["action"]]), MultiDiscrete((2, 3), (2,))),
        (LOG["action"] - 0.5, Box(np.float32([-0.5]), np.float32([0.5]), (1,))),
    ],
)
def test_an_action_space_that_is_not_declared_comes_from_the_data(action, space):
    assert repr(made(action=action).spec.action) == repr(space)


def test_declared_bounds_count_and_an_action_that_was_rounded_past_one_is_at_it():
    space = gymnasium.spaces.Box(-2, 2, (1,))
    data = made(action=LOG["action"] * 2.00001, action_space=space)
    assert (data.spec.action.low, data.transitions().action.max()) == (-2, 2)


def test_an_action_that_its_mask_forbids_is_refused():
    mask = np.ones((7, 3), bool)
    assert made(obs={"observation": LOG["obs"], "action_mask": mask}).spec.action.n == 3
    mask[3, 0] = False
    with pytest.raises(ValueError, match="row 3, action is 0, which the action_mask"):
        made(obs={"observation": LOG["obs"], "action_mask": mask})


def test_a_later_change_to_the_arrays_leaves_the_data_alone():
    given = {name: x.copy() for name, x in (LOG | {"next_obs": LOG["obs"] + 1}).items()}
    data = made(**given)
    for array in given.values():
        array[:] = 0
    assert_same(data, made(next_obs=LOG["obs"] + 1))


@given(st.lists(st.tuples(st.integers(2, 6), st.booleans()), min_size=1, max_size=5))
def test_any_episodes_keep_their_returns_and_their_own_steps(episodes):
    lengths, terminates = map(np.array, zip(*episodes, strict=True))
    obs = np.concatenate([100 * i + np.arange(n) for i, n in enumerate(lengths)])
    done = np.diff(obs, append=0) != 1
    terminated = done & np.repeat(terminates, lengths)
    data = jrl.Dataset.from_arrays(obs, obs % 2, np.ones(len(obs)), terminated, done=done)
    table = jax.device_get(data._table)
    moves = table.observations[table.place + 1] - table.observations[table.place]
    np.testing.assert_array_equal(moves[:, 0], ~table.terminated)
    np.testing.assert_array_equal([data.returns, data.lengths], [lengths, lengths - ~terminates])
    assert sorted(table.order) == list(range(len(data)))


def test_samples_are_whole_transitions_from_all_rows_under_jit(key):
    batch = jax.jit(lambda data: data.sample(key, 200))(made())
    pairs = set(zip(batch.obs[:, 0].tolist(), batch.reward.tolist(), strict=True))
    assert pairs == {(0, 1), (1, 2), (10, 3), (11, 4), (20, 6)}


def test_printing_and_the_figure_show_episodes_returns_and_ranges():
    lines = [line.split() for line in repr(made()).splitlines()]
    assert "5 transitions in 3 episodes, of which 1 terminate and 2 are cut" in " ".join(lines[0])
    assert ["return", "3", "9.3333", "13"] in lines
    assert [line[1::2] for line in lines if line[0] == "obs[0]"] == [["0", "21"]]
    labels = [ax.get_xlabel() for ax in made().plot().axes]
    assert labels == ["Episode's return", "Episode's length", "reward", "action", "obs[0]"]


def test_data_with_no_rewards_train_nothing_that_learns_from_rewards(key):
    data = made(obs=np.zeros((7, 4)), reward=None)
    with pytest.raises(ValueError, match="have no rewards"):
        jrl.train(jrl.DQN(), "CartPole-v1", data=data, key=key, steps=10)
