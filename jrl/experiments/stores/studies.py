"""A comparison's directory: a record, and a sweep for each algorithm and task."""

import itertools
from pathlib import Path

from jrl.experiments.planning.tasks import folder_of
from jrl.experiments.stores.directory import STUDY, check_holds_no_more, holds_sweep
from jrl.experiments.stores.record import Record
from jrl.storage import records

_KEYS = "settings", "random"


def place(directory: Path, algorithm: str, task: str) -> Path:
    """Return the directory of one sweep."""
    return directory / folder_of(algorithm) / folder_of(task)


def read(directory: Path) -> Record:
    if not holds_study(directory):
        check_holds_no_more(directory)
        raise FileNotFoundError(f"{directory} holds no comparison: it has no {STUDY} of jrl's.")
    return records.read(directory / STUDY)


def holds_study(directory: Path) -> bool:
    return (directory / STUDY).exists() and not records.is_foreign(directory / STUDY, *_KEYS)


def stored_in(directory: Path) -> Record | None:
    """Return the record that `directory` has, once it is known that one may be written there."""
    path = directory / STUDY
    if path.exists() and not records.is_whole(path, *_KEYS):
        raise ValueError(f"{path} is damaged or not jrl's. Move it, or choose another directory.")
    return records.read(path) if path.exists() else None


def write(directory: Path, record: Record) -> None:
    """Add `record` to the one that is there, if every algorithm has then met every task."""
    if before := stored_in(directory):
        joined = {name: before[name] | record[name] for name in ("random", "metric")}
        kept = {t: x for t, x in before["references"].items() if t not in record["random"]}
        joined["references"] = kept | record["references"]
        joined["seeds"] = list(dict.fromkeys(before["seeds"] + record["seeds"]))
        joined["settings"] = {
            name: before["settings"].get(name, {}) | record["settings"].get(name, {})
            for name in before["settings"] | record["settings"]
        }
        pairs = itertools.product(joined["settings"], joined["random"])
        if all(
            t in joined["settings"][x] and holds_sweep(place(directory, x, t)) for x, t in pairs
        ):
            record = joined
    records.write(directory / STUDY, record)
