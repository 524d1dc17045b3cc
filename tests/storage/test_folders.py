"""Any path works, only jrl's own files are touched, and damage is noticed."""

import contextlib
import os
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jrl
from jrl.storage import archive, orbax_files, records
from tests.helpers import ROOT, assert_same, sweep

FORMAT_1 = ROOT / "tests" / "data" / "format-1"
AWKWARD = "[]*?{}()%#|:\\'\"~$!&; .,=é😀\n-ab1"
names = st.text(AWKWARD, min_size=1, max_size=6).filter(lambda name: name not in (".", ".."))
# Names that jrl's own files have, or nearly.
strays = st.lists(
    st.sampled_from(
        [
            "Thumbs.db",
            ".DS_Store",
            "2026-notes.txt",
            ".2026-plan/notes.txt",
            "2026-01-01/log.txt",
            "arrays-2025/data.npy",
            "arrays-20250101/data.npy",
            "arrays-old",
            "manifest.draft",
            "manifest.json.bak",
            "sweep.draft",
        ]
    ),
    min_size=1,
    unique=True,
)


@pytest.fixture(scope="module")
def run():
    return sweep(seeds=1).run()


def plant(folders, names):
    planted = [folder / name for folder in folders for name in names]
    for path in planted:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return planted


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@settings(max_examples=8)
@given(parts=st.lists(names, min_size=1, max_size=2))
@example(parts=["lr[0.001]", "a"])
@example(parts=["a\\b", "gs:"])
@example(parts=["a.__lock", "\udcff"])
def test_a_run_loads_from_any_path_and_nothing_lands_beside_it(run, tmp_path_factory, parts):
    base = tmp_path_factory.mktemp("paths")
    folder = base.joinpath(*parts)
    jrl.save(folder, run.replace(history={}))
    jrl.save(folder, run)
    assert_same(jrl.load(folder), run)
    assert all(folder in path.parents for path in contents(base))


def test_a_sweep_reopens_under_brackets_and_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = sweep(directory="~dims=[64]")
    assert_same(jrl.load_results(tmp_path / "~dims=[64]").run(seed=2), results.run(seed=2))


def test_a_save_that_does_not_read_back_replaces_nothing(run, tmp_path, monkeypatch):
    jrl.save(tmp_path, run)
    before, write = contents(tmp_path), orbax_files.write

    def write_wrongly(folder, arrays):
        write(folder, arrays | {"key": arrays["key"] + 1})

    monkeypatch.setattr(orbax_files, "write", write_wrongly)
    with pytest.raises(OSError, match="key does not read back"):
        jrl.save(tmp_path, run)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("manifest", [None, "mine", "{}", '{"format": 1, "arrays": "arrays-2025"}'])
@pytest.mark.parametrize("name", ["arrays-2025/a.npy", "arrays-20250101/a.npy", "manifest.draft"])
def test_a_users_folder_is_refused_whatever_its_names(run, tmp_path, manifest, name):
    plant([tmp_path], [name])
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="other than a checkpoint"):
        jrl.save(tmp_path, run)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sweep.json", "mine"),
        ("sweep.json", '{"format": 1, "seeds": 3}'),
        (".lock0", "mine"),
        ("checkpoints", "mine"),
    ],
)
def test_a_sweep_does_not_write_over_a_users_file(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match="is not jrl's"):
        sweep(directory=tmp_path)
    assert contents(tmp_path) == {tmp_path / name: content.encode()}


def test_a_run_is_not_saved_over_a_sweep_or_a_part_of_one(run, tmp_path):
    directory = shutil.copytree(FORMAT_1 / "sweep", tmp_path / "sweep")
    for folder in directory, *directory.glob("checkpoints/*"):
        with pytest.raises(ValueError, match="other than a checkpoint"):
            jrl.save(folder, run)


@settings(max_examples=5)
@given(names=strays)
def test_strays_in_a_checkpoint_are_ignored_and_outlive_a_save(run, tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("strays")
    jrl.save(folder, run)
    planted = plant([folder, *(path for path in folder.rglob("*") if path.is_dir())], names)
    assert_same(jrl.load(folder), run)
    jrl.save(folder, run, policy_only=True)
    assert jrl.load(folder).collector is None
    assert [path.read_text() for path in planted] == ["mine"] * len(planted)


def test_saving_over_format_1_leaves_none_of_it(run, tmp_path):
    folder = shutil.copytree(FORMAT_1 / "sac", tmp_path / "agent")
    jrl.save(folder, run)
    assert len(list(folder.iterdir())) == 2


@pytest.mark.filterwarnings("error")
@settings(max_examples=5)
@given(names=strays)
def test_strays_in_a_sweep_cost_no_work_and_stay(tmp_path_factory, names):
    directory, trained = tmp_path_factory.mktemp("strays"), set()
    planted = plant([directory, directory / "checkpoints"], names)
    sweep(seeds=1, directory=directory)
    planted += plant(list(directory.glob("checkpoints/*-seed0/arrays-*")), names)
    sweep(seeds=2, directory=directory, callback=lambda labels, _: trained.add(labels["seed"]))
    assert trained == {1}
    assert jrl.load_results(directory).run(seed=0).steps == 400
    assert [path.read_text() for path in planted] == ["mine"] * len(planted)


def test_no_flipped_bit_of_a_record_changes_what_it_says(tmp_path):
    path, content = tmp_path / "record.json", {"history": [9.156, float("inf")], "é": None}
    records.write(path, content)
    whole = path.read_bytes()
    for bit in range(8 * len(whole)):
        data = bytearray(whole)
        data[bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        with contextlib.suppress(records.DamagedError):
            assert records.read(path) == content | {"format": records.FORMAT}


def test_a_changed_digit_in_a_sweep_is_reported(tmp_path):
    whole = sweep(seeds=1, directory=tmp_path)
    (manifest,) = tmp_path.glob(f"checkpoints/*/{archive.MANIFEST}")
    score = repr(whole.history["eval_return"][0, -1].item())
    manifest.write_text(manifest.read_text().replace(score, f"1{score}"))
    with pytest.warns(UserWarning, match="damaged"):
        assert jrl.load_results(tmp_path).history["eval_return"].isnull().all()
    record = tmp_path / "sweep.json"
    record.write_text(record.read_text().replace('"gamma": 0.9', '"gamma": 0.8'))
    with pytest.raises(ValueError, match=r"sweep\.json is damaged"):
        jrl.load_results(tmp_path)


def test_two_saves_at_once_leave_a_whole_checkpoint(run, tmp_path, monkeypatch):
    write = records.write

    def after_another_hosts_save(path, content):
        monkeypatch.setattr(records, "write", write)
        jrl.save(tmp_path, run, policy_only=True)
        write(path, content)

    monkeypatch.setattr(records, "write", after_another_hosts_save)
    jrl.save(tmp_path, run)
    assert_same(jrl.load(tmp_path), run)


def test_a_save_replaces_a_checkpoint_that_lost_its_arrays_and_clears_old_leftovers(run, tmp_path):
    jrl.save(tmp_path, run)
    (arrays,) = tmp_path.glob("arrays-*")
    os.utime(arrays.rename(tmp_path / f"arrays-{'0' * 32}"), (0, 0))
    jrl.save(tmp_path, run)
    assert len(list(tmp_path.iterdir())) == 2
    shutil.rmtree(next(tmp_path.glob("arrays-*")))
    jrl.save(tmp_path, run)
    assert_same(jrl.load(tmp_path), run)
