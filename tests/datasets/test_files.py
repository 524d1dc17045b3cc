"""Each format gives the data set that the same arrays give."""

import gymnasium
import h5py
import jax
import minari
import numpy as np
import pandas as pd
import pytest

import jrl
from jrl.regimes import Collector
from jrl.training.players import policy_of_seats
from tests.helpers import Forbidden, assert_same
from tests.space_envs import MaskedAim
from tests.team_envs import Mimic, Roles

LOG = {
    "obs": np.float32([[0.5, 1], [1.5, 2], [2.5, 3], [-3.5, 4], [4.25, 5]]),
    "action": np.float32([[0.25], [-1], [1], [0.5], [0]]),
    "reward": np.float32([1, 0, 2.5, 0, 1]),
    "terminated": np.arange(5) == 1,
    "truncated": np.arange(5) == 4,
}
CSV = """\
obs_0,obs_1,action,reward,terminated,truncated
0.5,1,0.25,1,False,False
1.5,2,-1,0,True,False
2.5,3,1,2.5,False,False
-3.5,4,0.5,0,False,False
4.25,5,0,1,False,True
"""


def assert_is_the_log(data):
    assert_same(data, jrl.Dataset.from_arrays(**LOG))


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "my log.CSV").write_bytes(text.encode(encoding))
        return jrl.Dataset.load(str(tmp_path / "my log.CSV"), **options)

    return load


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CSV.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.upper(),
        CSV.replace("True", "1.0").replace("False", "0"),
        CSV.replace("obs_0,obs_1", "State (x),State (y)"),
        CSV.replace("\n2.5", "\n\n,,,,,\n2.5") + "\n\n",
        each_line(lambda line: line + ",,"),
        each_line(lambda line: ",".join(f'"{x}"' for x in line.split(",")[::-1])),
        pd.DataFrame({name: x.tolist() for name, x in LOG.items()}).to_csv(),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_is_the_same_data(text, load):
    assert_is_the_log(load(text))


def test_columns_of_any_name_are_taken_and_printed_by_it(load):
    text = CSV.replace("obs_0,obs_1,action", "Höhe,$v$,valve")
    data = load(text, obs=("höhe", "$v$"), action="Valve")
    assert_is_the_log(data)
    assert [ax.get_xlabel() for ax in data.plot().axes][-3:] == ["valve", "Höhe", "$v$"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CSV.replace("2.5,3", "2.5,"), {}, "row 4, column 'obs_1' is nan"),
        (CSV.replace("2.5,3", "2.5,#DIV/0!"), {}, "row 4, column 'obs_1' is '#DIV/0!'"),
        (CSV.replace("1.5,2", '1.5,"2,000"'), {}, "row 3, .* thousands"),
        (CSV.replace("2.5,3", "2,5,3"), {}, "more cells than headings"),
        (CSV.replace("obs_1", "obs_0"), {}, "'obs_0' twice"),
        (CSV.replace("obs_1", "obs_2"), {}, "lack number 1"),
        (CSV.replace("obs_1", "state"), {}, "could be obs"),
        (CSV.replace("action", "valve"), {}, "named like action"),
        (CSV, {"action": "acton"}, "acton"),
        (CSV, {"rewards": "reward"}, "rewards"),
        (CSV, {"encoding": "utf-16"}, "CSV UTF-8"),
        (CSV.splitlines()[0], {}, "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, options, message, load):
    with pytest.raises(ValueError, match=message):
        load(text, **options)


def test_parquet_may_hold_vectors_in_its_cells(tmp_path):
    pd.DataFrame({name: x.tolist() for name, x in LOG.items()}).to_parquet(tmp_path / "a.parquet")
    assert_is_the_log(jrl.Dataset.load(tmp_path / "a.parquet"))


def test_flat_archives_are_read_by_the_names_of_d4rl_and_d3rlpy(tmp_path):
    names = "observations", "actions", "rewards", "terminals", "timeouts"
    d4rl = dict(zip(names, LOG.values(), strict=True))
    ends = d4rl["terminals"] | d4rl["timeouts"]
    first = {name: d4rl[name] for name in names[:4]} | {"episode_terminals": ends}
    second = {"num_episodes": 2, "terminated_0": True, "terminated_1": False} | {
        f"{name}_{i}": x for name in names[:3] for i, x in enumerate(np.split(d4rl[name], [2]))
    }
    for arrays in d4rl | {"infos/qpos": LOG["obs"]}, first, second:
        with h5py.File(tmp_path / "a.hdf5", "w") as file:
            file.update(arrays)
        assert_is_the_log(jrl.Dataset.load(tmp_path / "a.hdf5"))
    np.savez_compressed(tmp_path / "a.npz", **d4rl)
    assert_is_the_log(jrl.Dataset.load(tmp_path / "a.npz"))


def test_imitations_archive_has_a_flag_for_each_episode_and_objects_that_stay_unread(tmp_path):
    arrays = {"obs": [0, 1, 2, 10, 11], "acts": [0, 1, 1], "rews": [1, 2, 4], "indices": [2]}
    np.savez(tmp_path / "a.npz", **arrays, terminal=[False, True], infos=[{}] * 3)
    data = jrl.Dataset.load(tmp_path / "a.npz")
    assert data.returns.tolist() == [3, 4]
    assert data.transitions().next_obs[:, 0].tolist() == [1, 2, 11]
    assert data.transitions().terminated.tolist() == [False, False, True]
    with pytest.raises(ValueError, match="unpickles nothing"):
        jrl.Dataset.load(tmp_path / "a.npz", obs="infos")


@pytest.mark.parametrize("name", ["a.npz", "a.h5", "a.parquet", "a.pkl"])
def test_a_file_of_another_kind_is_refused(name, tmp_path):
    (tmp_path / name).write_text(CSV)
    with pytest.raises(ValueError, match=r"(?i)NPZ|HDF5|parquet"):
        jrl.Dataset.load(tmp_path / name)


@pytest.mark.filterwarnings("ignore:.*is set to None|.*eval_env")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_what_minari_recorded_is_found_by_its_id(data_format, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.make("CartPole-v1", max_episode_steps=3)
    env, seen = minari.DataCollector(env, data_format=data_format), []
    for seed in range(2):
        env.reset(seed=seed)
        seen += [env.step(1)[0] for _ in range(3)]
    env.create_dataset("mine/pole-v0")
    data = jrl.Dataset.load("mine/pole-v0")
    np.testing.assert_array_equal(data.transitions().next_obs, seen)
    assert (data.returns.tolist(), data.transitions().terminated.any()) == ([3, 3], False)
    with pytest.raises(FileNotFoundError, match="minari download"):
        jrl.Dataset.load("mine/pole-v1")


def played(env, key):
    env = jrl.make(env)
    policy = policy_of_seats(None, env.spec)

    def turn(collector, key):
        return collector.step(key, env, policy)[:2]

    start = Collector.create(key, env, policy, 1)
    steps = jax.tree.map(lambda x: x[:, 0], jax.lax.scan(turn, start, jax.random.split(key, 7))[1])
    names = "obs", "action", "reward", "terminated", "truncated", "next_obs"
    return jrl.Dataset.from_arrays(**{x: getattr(steps, x) for x in names}, spec=env.spec)


@pytest.mark.parametrize("env", [Forbidden(), MaskedAim(), Mimic("per_agent"), Roles()])
def test_masks_teams_and_all_spaces_come_back_from_a_folder_that_minari_opens(env, key, tmp_path):
    data = played(env, key)
    data.save(tmp_path / "my data")
    loaded = jrl.Dataset.load(tmp_path / "my data")
    assert_same(loaded, data)
    assert jax.tree.structure(loaded.spec) == jax.tree.structure(data.spec)
    theirs = minari.MinariDataset(tmp_path / "my data" / "data")
    np.testing.assert_allclose([x.rewards.sum() for x in theirs], data.returns, atol=1e-5)
    assert theirs.total_steps == 7


def test_pictures_lose_nothing_and_a_folder_is_never_overwritten(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (5, 40, 40, 3), np.uint8)
    data = jrl.Dataset.from_arrays(**LOG | {"obs": pictures})
    data.save(tmp_path / "a")
    with pytest.raises(ValueError, match="there already"):
        jrl.Dataset.from_arrays(**LOG).save(tmp_path / "a")
    assert_same(jrl.Dataset.load(tmp_path / "a"), data)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
