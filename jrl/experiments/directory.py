"""A sweep's directory: its settings, its lock and its checkpoints."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from jrl.experiments import hosts
from jrl.experiments.design import Design, Outline
from jrl.experiments.disk_store import DiskStore
from jrl.storage import archive
from jrl.storage.description import describe, first_difference, versions

SETTINGS = "sweep.json"
CHECKPOINTS = "checkpoints"


@contextlib.contextmanager
def claim(directory: Path, design: Design) -> Iterator[DiskStore]:
    """Lock `directory` for `design`, and yield the progress that it holds."""
    record = json.loads(json.dumps(_record(design)))
    _stored_seeds(directory, record)
    (directory / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / f".lock{jax.process_index()}", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ValueError(
            f"{directory} is being written by a live sweep. Wait for it, or choose another."
        ) from None
    try:
        seeds = list(dict.fromkeys([*_stored_seeds(directory, record), *design.outline.seeds]))
        store = DiskStore(directory / CHECKPOINTS)
        hosts.meet()
        if jax.process_index() == 0:
            _tidy(store)
            _write_settings(directory, record | {"seeds": seeds}, fresh=not store.progress)
        hosts.meet()
        yield store
    finally:
        lock.release()


def read(directory: Path) -> tuple[Outline, list[dict[str, Any]], DiskStore]:
    """Return a directory's outline, the description of each grid point, and its progress."""
    if not (directory / SETTINGS).exists():
        raise FileNotFoundError(f"{directory} holds no sweep: it has no {SETTINGS}.")
    record = archive.read_json(directory / SETTINGS)
    outline = Outline(*(record[name] for name in Outline._fields))
    return outline, record["points"], DiskStore(directory / CHECKPOINTS)


def _record(design: Design) -> dict[str, Any]:
    return design.outline._asdict() | {
        "evaluations": len(design.plans[0].stops),
        "eval_episodes": design.episodes,
        "points": [describe(point.algo, point.env) for point in design.points],
    }


def _stored_seeds(directory: Path, record: dict[str, Any]) -> list[int]:
    """Return the seeds that the directory has, unless it holds work with other settings."""
    if not any((directory / CHECKPOINTS).glob("[0-9]*")):
        return []
    stored = archive.read_json(directory / SETTINGS)
    names = "algorithm", "env", "grid", "steps"
    later = "evaluations", "eval_episodes"
    pairs = [({name: stored[name] for name in names}, {name: record[name] for name in names})]
    pairs += map(_comparable, stored["points"], record["points"])
    pairs += [({name: stored[name] for name in later}, {name: record[name] for name in later})]
    for there, here in pairs:
        if difference := first_difference(there, here):
            raise ValueError(
                f"{directory} holds a sweep with other settings: {difference}. Choose another "
                "directory."
            )
    return stored["seeds"]


def _comparable(there: dict[str, Any], here: dict[str, Any]) -> tuple[Any, Any]:
    """Name both points' fields as the user does."""

    def flat(point: dict[str, Any]) -> dict[str, Any]:
        of_env = point["env_arguments"] | dict(point["env_params"] or {})
        return (
            point["settings"] | {"env": point["env"]} | {f"env_{k}": x for k, x in of_env.items()}
        )

    there, here = flat(there), flat(here)
    # A field that the directory has never heard of came with a later jrl.
    names = [*there, *(name for name in here if name.startswith("env_"))]
    return {n: there.get(n, "left out") for n in names}, {n: here.get(n, "left out") for n in names}


def _write_settings(directory: Path, record: dict[str, Any], fresh: bool) -> None:
    if fresh:
        archive.write_json(directory / SETTINGS, record | {"versions": versions()})
    elif (stored := archive.read_json(directory / SETTINGS))["seeds"] != record["seeds"]:
        archive.write_json(directory / SETTINGS, stored | {"seeds": record["seeds"]})


def _tidy(store: DiskStore) -> None:
    """Remove what a kill left half done, and set aside what is damaged."""
    for draft in store.folder.glob(".[0-9]*"):
        shutil.rmtree(draft, ignore_errors=True)
    for path in store.damaged:
        path.rename(path.with_name(f"damaged-{path.name}"))
