"""A comparison's directory: a record, and a sweep for each algorithm and task."""

from pathlib import Path
from typing import Any

import filelock

from jrl.algorithms import DQN
from jrl.envs import Env
from jrl.experiments.bookkeeping.directory import SETTINGS, STUDY, check_holds_no_more, has_runs
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.planning.tasks import folder_of
from jrl.storage import records
from jrl.storage.description import describe, difference
from jrl.storage.migrations.envs import as_stored
from jrl.storage.migrations.records import upgraded_sweep

_KEYS = "settings", "random"


def places_of(folder: Path | None, task: str) -> list[Path]:
    """Return the directories of all algorithms' sweeps on `task`."""
    return sorted(folder.glob(f"*/{folder_of(task)}")) if folder else []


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


def check_task(directory: Path, stored: Record, task: str, env: Env) -> None:
    """Refuse `env` if the runs in `directory` know another one by the label `task`."""
    places = (place(directory, algorithm, task) for algorithm in stored["settings"])
    met = next((x[task]["env"] for x in stored.get("baselines", {}).values() if task in x), None)
    if sweep := next(filter(has_runs, places), None):
        met = upgraded_sweep(records.read(sweep / SETTINGS))["points"][0]
    if met:
        # Any algorithm will do, as long as it is the same on both sides.
        met = met | {"settings": describe(algo := DQN(), env)["settings"]}
        if found := difference(met, algo, as_stored(met, env)):
            raise ValueError(
                f"{directory} holds runs on another task called {task!r}: {found}. Give this one "
                "another label, or choose another directory."
            )


def baseline_in(stored: Record | None, label: str, task: str) -> dict[str, Any]:
    """Return a baseline's entry, which is empty if the record has none."""
    return (stored or {}).get("baselines", {}).get(label, {}).get(task, {})


def check_kind(directory: Path, stored: Record, label: str, task: str, is_baseline: bool) -> None:
    """Refuse a baseline under the label of an algorithm's runs, and the reverse."""
    if has_runs(place(directory, label, task)) if is_baseline else baseline_in(stored, label, task):
        held = "trained runs" if is_baseline else "a baseline"
        raise ValueError(
            f"{directory} holds {held} called {label!r}. Give this one another label, or choose "
            "another directory."
        )


def write(directory: Path, record: Record) -> None:
    """Add `record` to the one that is there. An algorithm need not have met every task."""
    before = stored_in(directory)
    if _joined(before, record) != before:
        # Another process may be adding an algorithm of its own.
        with filelock.FileLock(directory / ".lock-study"):
            records.write(directory / STUDY, _joined(stored_in(directory), record))


def _joined(before: Record | None, record: Record) -> Record:
    if before is None:
        return record
    kept = {t: x for t, x in before["references"].items() if t not in record["random"]}

    def by_pair(key: str) -> Record:
        old, new = before.get(key, {}), record[key]
        return {label: old.get(label, {}) | new.get(label, {}) for label in old | new}

    pairs: Record = {key: by_pair(key) for key in ("settings", "baselines") if key in record}
    joined = {
        "seeds": list(dict.fromkeys(before["seeds"] + record["seeds"])),
        "metric": before["metric"] | record["metric"],
        "references": kept | record["references"],
        "random": before["random"] | record["random"],
    }
    return before | pairs | joined
