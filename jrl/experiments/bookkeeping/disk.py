"""A sweep's checkpoints on disk.

Each checkpoint is an archive of some runs, stacked, so that a thousand short runs do not pay for a
thousand saves. A run's progress is its entry in the checkpoint that got furthest.
"""

import contextlib
import re
import threading
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from jrl.algorithms.base.state import bare_policy
from jrl.core.memory import tree_bytes
from jrl.experiments.bookkeeping.store import Kept, Progress, Readings, Store, length
from jrl.experiments.planning.design import Job
from jrl.experiments.planning.outline import RunId
from jrl.regimes.parts.loop import Loop
from jrl.regimes.parts.tally import Tally
from jrl.storage import archive, records
from jrl.storage.arrays import Arrays, from_arrays, to_arrays
from jrl.storage.migrations.arrays import upgraded_arrays

# An unfinished run keeps its newest checkpoint, and the one before to fall back on.
KEPT = 2
# More than this is written at once, whether or not a checkpoint is due.
UNWRITTEN_BYTES = 100_000_000

_CHECKPOINT = r"\d{16,}-point\d+-seed\d+"


class DiskStore(Store):
    """A store that `flush` writes to `folder`."""

    durable = True

    def __init__(self, folder: Path, readings: Readings | None, trained: bool = False) -> None:
        super().__init__(readings, trained)
        self.folder = folder
        self.damaged: list[Path] = []
        self._manifests: dict[Path, dict[str, Any]] = {}
        self._places: dict[RunId, tuple[Path, int]] = {}
        self._unwritten: dict[RunId, Progress] = {}
        self._unwritten_bytes = 0
        self._read: tuple[Path, dict[str, Any], Arrays] | None = None
        self._lock = threading.Lock()
        self._scan()

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskStore, (self.folder, self.readings, self.trained)

    def put(self, run: RunId, progress: Progress) -> None:
        if self.follows:
            self.progress[run] = progress._replace(arrays=None)
            return
        with self._lock:
            self.progress[run] = self._unwritten[run] = progress
            self._unwritten_bytes += tree_bytes(progress.arrays)
        if self._unwritten_bytes > UNWRITTEN_BYTES:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            unwritten, self._unwritten, self._unwritten_bytes = self._unwritten, {}, 0
        if not unwritten:
            return
        alike: dict[Any, dict[RunId, Arrays]] = defaultdict(dict)
        for run, progress in unwritten.items():
            assert progress.arrays is not None
            arrays = to_arrays(vars(progress.arrays.loop) | {"best": progress.arrays.best})
            shapes = tuple((path, x.shape, x.dtype) for path, x in arrays.items())
            alike[progress.finished, shapes][run] = arrays
        for runs in alike.values():
            self._write(runs, unwritten)
        with self._lock:
            self._prune()

    def tidy(self) -> None:
        """Remove what a kill left half done, and set aside what is damaged."""
        for draft in checkpoints_in(self.folder, prefix="."):
            archive.remove(draft)
        for path in self.damaged:
            path.rename(path.with_name(f"damaged-{path.name}"))

    def _write(self, runs: dict[RunId, Arrays], progress: dict[RunId, Progress]) -> None:
        entries = [
            {"point": point, "seed": seed} | progress[point, seed]._asdict() for point, seed in runs
        ]
        manifest = {
            "runs": [{k: v for k, v in entry.items() if k != "arrays"} for entry in entries]
        }
        first = next(iter(runs.values()))
        arrays = {path: np.stack([each[path] for each in runs.values()]) for path in first}
        name = "{}-point{}-seed{}".format(time.time_ns(), *next(iter(runs)))
        draft = self.folder / f".{name}"
        archive.write(draft, manifest, arrays)
        path = draft.rename(self.folder / name)
        with self._lock:
            self._manifests[path] = manifest
            for row, run in enumerate(runs):
                # A lane may have put a later one meanwhile.
                if self.forgets and self.progress[run] is progress[run]:
                    self._places[run] = path, row
                    self.progress[run] = progress[run]._replace(arrays=None)

    def _prune(self) -> None:
        reached: dict[RunId, list[tuple[int, int]]] = defaultdict(list)
        for manifest in self._manifests.values():
            for entry in manifest["runs"]:
                reached[_id(entry)] += [_reach(entry)] * (KEPT if entry["finished"] else 1)
        for path, manifest in list(self._manifests.items()):
            later = (sum(n > _reach(each) for n in reached[_id(each)]) for each in manifest["runs"])
            if min(later) >= KEPT:
                del self._manifests[path]
                _remove(path)

    def _scan(self) -> None:
        for path in sorted(set(checkpoints_in(self.folder)) - {*self._manifests, *self.damaged}):
            try:
                self._manifests[path] = manifest = archive.read_manifest(path)
            except (records.DamagedError, FileNotFoundError) as error:
                # A live sweep may have pruned it meanwhile.
                if path.exists():
                    self.damaged.append(path)
                    warnings.warn(
                        f"{error} Its runs fall back to the checkpoint before.", stacklevel=2
                    )
                continue
            for row, entry in enumerate(manifest["runs"]):
                known = self.progress.get(_id(entry))
                if known is None or (
                    known.arrays is None and _reach(known._asdict()) <= _reach(entry)
                ):
                    fields = entry["steps"], entry["finished"], entry["history"]
                    self.progress[_id(entry)] = Progress(*fields, entry.get("start"))
                    self._places[_id(entry)] = path, row

    def _fetch(self, job: Job) -> Kept:
        with self._lock:
            place = self._places.get(job.id)
            if place is None or not (self.progress[job.id].finished and place[0].exists()):
                self._scan()
            if job.id not in self._places:
                raise ValueError(f"{self.folder} holds no checkpoint of seed {job.id[1]} yet.")
            path, row = self._places[job.id]
            if self._read is None or self._read[0] != path:
                manifest = records.read(path / archive.MANIFEST)
                self._read = path, manifest, archive.read_arrays(path, manifest)
            _, manifest, stacked = self._read
            arrays = {name: np.array(x[row]) for name, x in stacked.items()}
            if len(self._manifests[path]["runs"]) == 1:
                self._read = None  # It may be large, and no other run is in it.
        arrays, shapes = upgraded_arrays(arrays, manifest, job.algo), self.shapes(job)
        template = {name: x for name, x in vars(shapes).items() if name != "tally"}
        has_best = any(path.startswith("best/") for path in arrays)
        template["best"] = bare_policy(shapes.state) if has_best else None
        best = (parts := from_arrays(template, arrays)).pop("best")
        # The algorithm may have gained or lost metrics since.
        empty = np.zeros(2, np.float32)
        totals: Any = {k: arrays.get(f"tally/totals/{k}", empty) for k in shapes.tally.totals}
        return Kept(Loop(**parts, tally=Tally(totals)), best)


def discard(folder: Path) -> None:
    """Remove the checkpoints in `folder`."""
    for path in checkpoints_in(folder):
        _remove(path)


def checkpoints_in(folder: Path, prefix: str = "") -> list[Path]:
    """Return the checkpoints in `folder`, and nothing else that lies there."""
    pattern = re.compile(re.escape(prefix) + _CHECKPOINT)
    return [path for path in folder.glob("*") if pattern.fullmatch(path.name) and path.is_dir()]


def _reach(entry: dict[str, Any]) -> tuple[int, int]:
    return entry["steps"], length(entry["history"])


def _id(entry: dict[str, Any]) -> RunId:
    return entry["point"], entry["seed"]


def _remove(path: Path) -> None:
    # Hidden first, so that a kill halfway leaves nothing that looks damaged.
    with contextlib.suppress(FileNotFoundError):  # Another host was quicker.
        archive.remove(path.rename(path.with_name(f".{path.name}")))
