"""A sweep's directory: its record, its locks and its checkpoints."""

import contextlib
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax

from jrl.core import hosts
from jrl.core.signals import Stopped
from jrl.experiments.planning.design import Design
from jrl.experiments.stores import record
from jrl.experiments.stores.disk import DiskStore, checkpoints_in, discard
from jrl.experiments.stores.record import Record
from jrl.storage import records
from jrl.storage.migrations import corrections
from jrl.storage.plain import first_difference

SETTINGS = "sweep.json"
STUDY = "study.json"
SEARCH = "tune.json"
CHECKPOINTS = "checkpoints"
# How long a host that was told to stop waits for the others to save.
GRACE_SECONDS = 20


def check(directory: Path, design: Design) -> None:
    """Refuse a directory that holds other work, before anything is written to it."""
    _stored(directory, design)


@contextlib.contextmanager
def claim(directory: Path, design: Design) -> Iterator[DiskStore]:
    """Lock `directory` for `design`, and yield the progress that it holds."""
    (directory / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    lock = _lock(directory, jax.process_index())
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"{directory} is being written by a live sweep. Wait for it, or choose another."
        ) from None
    try:
        yield _open(directory, design)
    except Stopped:
        lock.release()
        _wait_for_other_hosts(directory)
        raise
    finally:
        lock.release()


def read(directory: Path) -> tuple[Record, DiskStore]:
    """Return a directory's record and its progress."""
    if not holds_sweep(directory):
        check_holds_no_more(directory)
        raise FileNotFoundError(f"{directory} holds no sweep: it has no {SETTINGS} of jrl's.")
    stored = record.upgrade(records.read(directory / SETTINGS))
    return stored, DiskStore(directory / CHECKPOINTS, stored["readings"])


def check_holds_no_more(directory: Path) -> None:
    """Say where the sweeps are, if `directory` is that of a comparison or a search."""
    if (directory / STUDY).is_file():
        raise ValueError(
            f"{directory} holds a comparison, for jrl.load_study. Its sweeps are in the folders "
            "ALGORITHM/TASK below it."
        )
    if (directory / SEARCH).is_file():
        raise ValueError(
            f"{directory} holds a search, which the same call of tune opens again. The winner's "
            "runs are in the folder trial-N below it."
        )


def remove(directory: Path) -> None:
    """Remove a sweep's own files, and its folders if that leaves them empty."""
    discard(directory / CHECKPOINTS)
    for path in directory / SETTINGS, *directory.glob(".lock[0-9]*"):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        (directory / CHECKPOINTS).rmdir()
        directory.rmdir()


def holds_sweep(directory: Path) -> bool:
    """Whether `directory` has a sweep's checkpoints, or at least its record."""
    return has_runs(directory) or records.is_whole(directory / SETTINGS, "points", "seeds")


def has_runs(directory: Path) -> bool:
    """Whether any work of a sweep has been saved in `directory`."""
    return bool(checkpoints_in(directory / CHECKPOINTS))


def _open(directory: Path, design: Design) -> DiskStore:
    stored = _stored(directory, design)
    store = DiskStore(directory / CHECKPOINTS, stored["readings"] if stored else design.readings)
    if stored is None:
        wanted = record.create(design)
    else:
        wanted = stored | {"seeds": list(dict.fromkeys([*stored["seeds"], *design.outline.seeds]))}
        if not all(store.get(run).finished for run in design.runs()):
            wanted |= _check_more_work(directory, stored, design, store)
        else:
            _warn(directory, _edits(stored, record.host_code_of(design)))
    hosts.meet()
    if jax.process_index() == 0:
        store.tidy()
        if wanted != stored:
            records.write(directory / SETTINGS, wanted)
    hosts.meet()
    return store


def _stored(directory: Path, design: Design) -> Record | None:
    """Return the record of the work that the directory holds, once that is known to be `design`."""
    path, lock = directory / SETTINGS, Path(_lock(directory, jax.process_index()).lock_file)
    if lock.exists() and lock.stat().st_size:
        raise _foreign(lock)
    if (directory / CHECKPOINTS).is_file():
        raise _foreign(directory / CHECKPOINTS)
    if not has_runs(directory):
        if path.exists() and not records.is_whole(path, "points", "seeds"):
            raise _foreign(path)
        return None
    stored = record.upgrade(records.read(path))
    if difference := record.conflict(stored, design):
        raise _other_settings(directory, difference)
    return stored


def _check_more_work(directory: Path, stored: Record, design: Design, store: DiskStore) -> Record:
    """Keep new runs from being mixed unseen with unlike ones. Return what the record lacked."""
    settings, code = record.jax_settings(), record.code_of(design)
    if difference := first_difference(settings | stored["jax"], stored["jax"] | settings):
        raise _other_settings(directory, difference)
    if not stored["jax"]:
        # Format 1 did not note jax_enable_x64, but its arrays show it.
        for job in design.jobs(list(store.progress)[:1]):
            store.arrays(job)
    notes = _edits(stored, code)
    if stored["readings"] == 1 and not stored["start_from"]:
        found = (note for variant in design.variants for note in corrections(*variant))
        notes += [f"was begun by jrl 0.1, which {note}" for note in dict.fromkeys(found)]
    _warn(directory, notes)
    return {"jax": settings | stored["jax"], "code": code | stored["code"]}


def _edits(stored: Record, code: dict[str, str]) -> list[str]:
    edited = [name for name in code if stored["code"].get(name, code[name]) != code[name]]
    return [f"was begun with other code of {name}, or of a library under it" for name in edited[:1]]


def _warn(directory: Path, notes: list[str]) -> None:
    for note in notes:
        message = f"{directory} {note}. For results of one kind, choose another directory."
        warnings.warn(message, stacklevel=2)


def _foreign(path: Path) -> ValueError:
    return ValueError(f"{path} is not jrl's. Move it, or choose another directory.")


def _other_settings(directory: Path, difference: str) -> ValueError:
    return ValueError(
        f"{directory} holds a sweep with other settings: {difference}. Choose another directory."
    )


def _lock(directory: Path, host: int) -> filelock.BaseFileLock:
    return filelock.FileLock(directory / f".lock{host}")


def _wait_for_other_hosts(directory: Path) -> None:
    """JAX ends every process when one goes, so let each save and drop its lock first."""
    deadline = time.monotonic() + GRACE_SECONDS
    for host in set(range(jax.process_count())) - {jax.process_index()}:
        patience = max(0, deadline - time.monotonic())
        with contextlib.suppress(filelock.Timeout), _lock(directory, host).acquire(patience):
            pass
