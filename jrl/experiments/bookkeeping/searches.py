"""A search's directory: its trials so far, and the sweeps of the batch under way."""

import contextlib
import copy
import dataclasses
import json
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from jrl.algorithms import Algorithm
from jrl.core import cluster
from jrl.core.own_code import Reach
from jrl.experiments.bookkeeping import directory as directories
from jrl.experiments.bookkeeping import fingerprints, record
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.search import Trial
from jrl.experiments.planning.tasks import folder_of
from jrl.experiments.planning.verdict import FRESH_SEEDS, MOST_FRESH_SEEDS, doubling
from jrl.storage import records
from jrl.storage.description import describe, difference
from jrl.storage.migrations.corrections import check_learns_alike
from jrl.storage.migrations.envs import as_stored
from jrl.storage.migrations.records import upgraded_search
from jrl.storage.plain import first_difference, without_digests

# The record of the latest search that had no directory and did not come to its end.
_interrupted: list[Record] = []
# A sampler's generator moves on as it is used, so each is described as it was first seen.
_samplers: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def sampler_terms(sampler: Any, seed: int) -> dict[str, Any]:
    """Return what decides a sampler's choices, for one that is named or one of Optuna's."""
    if isinstance(sampler, str):
        return {"sampler": sampler.strip().lower(), "sampler_seed": seed}
    if sampler not in _samplers:
        # Left without a seed, QMCSampler draws one of 64 bits.
        held = {k: x for k, x in vars(sampler).items() if k != "_seed" or (x or 0) < 2**32}
        _samplers[sampler] = Reach(held, opened=("optuna",)).values
    return {"sampler": type(sampler).__name__, "sampler_settings": _samplers[sampler]}


class Journal:
    """The batches of a search. With no directory, they are only kept in memory.

    Args:
        designs: For each task, trials that between them have all of the user's code.
        terms: All that must stay as it is for the search to go on, beside `algo` and the envs.
    """

    def __init__(
        self, directory: Path | None, algo: Algorithm[Any], designs: dict[str, Design], terms: Any
    ) -> None:
        self._directory, self._algo, self._designs = directory, algo, designs
        self._record: Record = {
            "terms": json.loads(json.dumps(terms)),
            "points": {task: describe(algo, x.variants[0].env) for task, x in designs.items()},
            "batches": [],
            "fresh_seeds": FRESH_SEEDS,
            "most_fresh_seeds": MOST_FRESH_SEEDS,
        }
        stored = self._stored() or self._record
        known = stored.get("fingerprints") or {}
        prints = {task: fingerprints.renewed(known.get(task, {}), x) for task, x in designs.items()}
        kept = {k: stored[k] for k in ("points", "batches", "fresh_seeds", "most_fresh_seeds")}
        self._record |= kept | {"fingerprints": prints}
        self.batches = [[Trial(**x) for x in batch] for batch in copy.deepcopy(stored["batches"])]
        if directory and self.batches and records.is_writable(directory):
            self.save()

    @property
    def fresh_seeds(self) -> list[int]:
        """Their default numbers when the search began, so that the same call asks for no more."""
        return doubling(self._record["fresh_seeds"], self._record["most_fresh_seeds"])

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """If the block fails or is interrupted, let the same call go on from the last batch."""
        try:
            yield
        except BaseException:
            if self._directory is None:
                _interrupted[:] = [self._record]
            raise

    def place(self, name: str, task: str | None = None) -> Path | None:
        """Return the directory of one of the search's sweeps."""
        if self._directory is None:
            return None
        # A sweep that has begun knows for itself whether it may go on.
        if not any((self._directory / name).rglob(directories.SETTINGS)):
            self._check_more_work(self._directory)
        return self._directory / name / (folder_of(task) if task else "")

    def save(self, ended: str | None = None) -> None:
        """Write the batches, and then remove the sweeps of the one that has `ended`."""
        # A batch that could not be trained must not be noted.
        if self._directory and len(self.batches) > len(self._record["batches"]):
            self._check_more_work(self._directory)
        self._record["batches"] = [list(map(dataclasses.asdict, x)) for x in self.batches]
        cluster.meet()
        if self._directory is None or jax.process_index():
            return
        records.write(self._directory / directories.SEARCH, self._record)
        if ended is not None:
            for task in self._designs:
                directories.remove(self._directory / ended / folder_of(task))
            with contextlib.suppress(OSError):
                (self._directory / ended).rmdir()

    def _check_more_work(self, directory: Path) -> None:
        for task, design in self._designs.items():
            point = self._record["points"][task]
            for algo, env in design.variants:
                check_learns_alike(directory, point, algo, as_stored(point, env))

    def _stored(self) -> Record | None:
        """Return the record of the work so far, once that is known to be of this search."""
        if self._directory is None:
            is_same = _interrupted and not any(
                f(_interrupted[0]) for f in (self._other, self._edit)
            )
            return _interrupted.pop() if is_same else None
        if not (path := self._directory / directories.SEARCH).exists():
            return None
        if not records.is_whole(path, "terms", "batches"):
            raise ValueError(f"{path} is damaged or not jrl's. Choose another directory.")
        stored = upgraded_search(records.read(path))
        if found := self._other(stored):
            raise ValueError(
                f"{self._directory} holds a search with other settings: {found}. "
                "Choose another one."
            )
        if found := self._edit(stored):
            raise directories.other_code(self._directory, found)
        return stored

    def _other(self, stored: Record) -> str | None:
        """A record may note fewer terms, and Optuna's samplers gain and lose attributes."""
        digests, terms = stored["fingerprints"] is None, (stored["terms"], self._record["terms"])
        there, here = ({k: x[k] for k in terms[0] if k in terms[1]} for x in terms)
        settings = [x.pop("sampler_settings", {}) for x in (there, here)]
        there, here = (x if digests else without_digests(x) for x in (there, here))
        if found := first_difference(there, here):
            return found
        for name in (k for k, x in settings[0].items() if settings[1].get(k, x) != x):
            return f"the sampler has another {name.rpartition('.')[2].lstrip('_')}"
        for task, design in self._designs.items():
            env = as_stored(stored["points"][task], design.variants[0].env)
            found = found or difference(stored["points"][task], self._algo, env, digests)
        return found

    def _edit(self, stored: Record) -> str | None:
        found = None
        for task, design in self._designs.items():
            if stored["fingerprints"] is not None:
                found = found or fingerprints.first_edit(stored["fingerprints"].get(task), design)
            elif self._directory is not None:
                # The winner's sweep may know the code.
                below = f"*/{folder_of(task)}/" * (len(self._designs) > 1)
                for path in self._directory.glob(f"trial-*/{below}{directories.SETTINGS}"):
                    sweep, first = record.read(path), design.variants[:1]
                    one = record.as_begun(sweep, dataclasses.replace(design, variants=first))
                    found = found or record.edit(sweep, one, only_env=True)
        return found
