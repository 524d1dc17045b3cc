"""A search's directory: its trials so far, and the sweeps of the batch under way."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any

import jax

from jrl.algorithms import Algorithm
from jrl.core import hosts
from jrl.envs import Env
from jrl.experiments.planning.search import Trial
from jrl.experiments.planning.tasks import folder_of
from jrl.experiments.stores import directory as directories
from jrl.storage import records
from jrl.storage.description import describe, difference
from jrl.storage.plain import first_difference


class Journal:
    """The batches of a search. With no directory, they are only kept in memory.

    Args:
        terms: All that must stay as it is for the search to go on, beside `algo` and `envs`.
    """

    def __init__(
        self, directory: Path | None, algo: Algorithm[Any], envs: dict[str, Env], terms: Any
    ) -> None:
        self.batches: list[list[Trial]] = []
        self._directory, self._tasks = directory, list(envs)
        points = {task: describe(algo, env) for task, env in envs.items()}
        self._record = {"terms": json.loads(json.dumps(terms)), "points": points}
        if directory is None or not (path := directory / directories.SEARCH).exists():
            return
        if not records.is_whole(path, "terms", "batches"):
            raise ValueError(f"{path} is damaged or not jrl's. Choose another directory.")
        stored = records.read(path)
        found = first_difference(stored["terms"], self._record["terms"])
        for task, env in envs.items():
            found = found or difference(stored["points"][task], algo, env)
        if found:
            raise ValueError(
                f"{directory} holds a search with other settings: {found}. Choose another one."
            )
        self.batches = [[Trial(**trial) for trial in batch] for batch in stored["batches"]]

    def place(self, name: str, task: str | None = None) -> Path | None:
        """Return the directory of one of the search's sweeps."""
        return self._directory and self._directory / name / (folder_of(task) if task else "")

    def save(self, ended: str | None = None) -> None:
        """Write the batches, and then remove the sweeps of the one that has `ended`."""
        hosts.meet()
        if self._directory is None or jax.process_index():
            return
        self._directory.mkdir(parents=True, exist_ok=True)
        batches = [list(map(dataclasses.asdict, batch)) for batch in self.batches]
        records.write(self._directory / directories.SEARCH, self._record | {"batches": batches})
        if ended is not None:
            for task in self._tasks:
                directories.remove(self._directory / ended / folder_of(task))
            with contextlib.suppress(OSError):
                (self._directory / ended).rmdir()
