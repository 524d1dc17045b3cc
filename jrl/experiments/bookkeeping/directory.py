"""A sweep's directory: its record, its locks and its checkpoints."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax

from jrl.core import cluster
from jrl.core.signals import Stopped
from jrl.experiments.bookkeeping import fingerprints, record
from jrl.experiments.bookkeeping.disk import DiskStore, checkpoints_in, discard
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.planning.design import Design
from jrl.storage import records
from jrl.storage.migrations.corrections import check_learns_alike
from jrl.storage.plain import first_difference

SETTINGS = "sweep.json"
STUDY = "study.json"
SEARCH = "tune.json"
CHECKPOINTS = "checkpoints"
# How long a host that was told to stop waits for the others to save.
GRACE_SECONDS = 20


def checked(directory: Path, design: Design) -> Design:
    """Return `design` as the directory's work knows it. Other work is refused before any write."""
    if has_runs(directory):
        design = record.as_begun(record.read(directory / SETTINGS), design)
    is_new = _stored(directory, design) is None
    # In a comparison, the other algorithms must have met the same task.
    if ((study := directory.parent.parent) / STUDY).is_file():
        for other in sorted(x / directory.name for x in study.iterdir() if x != directory.parent):
            if has_runs(other) and records.is_whole(other / SETTINGS, "points", "seeds"):
                theirs = record.as_begun(stored := record.read(other / SETTINGS), design)
                if is_new:
                    check_learns_alike(study, stored["points"][0], None, theirs.variants[0].env)
                if found := record.edit(stored, theirs, only_env=True):
                    raise other_code(study, found)
    return design


def other_code(directory: Path, edit: str) -> ValueError:
    """Return the refusal of edited code."""
    if ((study := directory.parent.parent) / STUDY).is_file():
        directory = study
    return ValueError(
        f"{directory} holds results of other code: {edit}. Choose another directory. If the edit "
        f"changes no result, say so once with jrl.experiments.accept_code({str(directory)!r}), or "
        "with the command jrl accept."
    )


@contextlib.contextmanager
def claim(directory: Path, design: Design) -> Iterator[DiskStore]:
    """Lock `directory` for `design`, and yield the progress that it holds."""
    if has_runs(directory) and not records.is_writable(directory):
        yield _open_to_read(directory, design)
        return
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
    stored = record.read(directory / SETTINGS)
    stored["points"] = [x | {"versions": stored["versions"]} for x in stored["points"]]
    trained = stored["start_from"] is not None
    return stored, DiskStore(directory / CHECKPOINTS, record.readings_of(stored), trained)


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


def _open_to_read(directory: Path, design: Design) -> DiskStore:
    _stored(directory, design)
    store = read(directory)[1]
    if not _is_finished(store, design):
        raise PermissionError(
            f"{directory} is read-only, and this call has runs left to train. Copy it to where you "
            "may write, or open it as it is with jrl.load_results."
        )
    return store


def _is_finished(store: DiskStore, design: Design) -> bool:
    return all(store.get(run).finished for run in design.runs())


def _open(directory: Path, design: Design) -> DiskStore:
    stored = _stored(directory, design)
    wanted = stored or record.create(design)
    store = DiskStore(
        directory / CHECKPOINTS, record.readings_of(wanted), design.weights is not None
    )
    if stored is not None:
        wanted = stored | {"seeds": list(dict.fromkeys([*stored["seeds"], *design.outline.seeds]))}
        if not _is_finished(store, design):
            wanted |= _check_more_work(directory, stored, design, store)
        wanted["fingerprint"] = fingerprints.renewed(stored["fingerprint"] or {}, design)
    cluster.meet()
    if jax.process_index() == 0:
        store.tidy()
        if wanted != stored:
            records.write(directory / SETTINGS, wanted)
    cluster.meet()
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
    stored = record.read(path)
    if difference := record.conflict(stored, design):
        raise _other_settings(directory, difference)
    if edit := record.edit(stored, design):
        raise other_code(directory, edit)
    return stored


def _check_more_work(directory: Path, stored: Record, design: Design, store: DiskStore) -> Record:
    """Keep new runs from being mixed unseen with unlike ones. Return what the record lacked."""
    settings = fingerprints.jax_settings()
    if difference := first_difference(settings | stored["jax"], stored["jax"] | settings):
        raise _other_settings(directory, difference)
    if not stored["jax"]:
        # Where jax_enable_x64 is not noted, the arrays show it.
        for job in design.jobs(list(store.progress)[:1]):
            store.arrays(job)
    for variant in design.variants:
        check_learns_alike(directory, stored["points"][0], *variant)
    return {"jax": settings | stored["jax"]}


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
