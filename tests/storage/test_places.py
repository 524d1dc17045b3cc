"""Stored work in folders that are read-only, or that take no links."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import jrl
from jrl.storage import archive
from tests.experiments.scripted import QUIET, Dial, Scripted

NOBODY = 65534


@pytest.fixture
def folder():
    """One that any user can reach, as pytest's own are not."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@contextlib.contextmanager
def read_only(folder):
    paths, user = [folder, *folder.rglob("*")], os.geteuid()
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    os.seteuid(user or NOBODY)  # No mode stops root.
    try:
        with pytest.raises(PermissionError):
            (folder / "file").touch()
        yield
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o755)


def sweep(folder, seeds=1):
    return jrl.sweep(Scripted(), Dial(), seeds=seeds, directory=folder, **QUIET)


def study(folder, seeds=1):
    return jrl.compare([Scripted()], [Dial()], seeds=seeds, directory=folder, **QUIET)[
        "Scripted", "Dial"
    ]


def search(folder, seeds=1):
    options = {"trials": 2, "seeds": 1, "fresh_seeds": seeds, "directory": folder}
    return jrl.tune(Scripted(), Dial(), space={"rate": [0.01, 0.02]}, **options, **QUIET).results


@pytest.mark.parametrize("call", [sweep, study, pytest.param(search, marks=pytest.mark.long)])
def test_finished_work_opens_in_a_read_only_folder(call, folder):
    call(folder)
    before = call(folder)
    history, level = before.history, before.run().state.level
    with read_only(folder):
        again = call(folder)
        assert again.history.equals(history)
        assert again.run().state.level == level
        with pytest.raises(PermissionError, match="read-only, and this call has runs left"):
            call(folder, seeds=2)


@pytest.mark.parametrize("name", ["plain", "mes données, lr=0.1+@", "lr[0.01]?%20"])
def test_arrays_are_stored_where_no_link_can_be_made(name, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("This file system has no links.")

    monkeypatch.setattr(os, "symlink", refuse)
    archive.write(tmp_path / name, {}, {"x": np.arange(3)})
    arrays = archive.read_arrays(tmp_path / name, archive.read_manifest(tmp_path / name))
    assert arrays["x"].tolist() == [0, 1, 2]
