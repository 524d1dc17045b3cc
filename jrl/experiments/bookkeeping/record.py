"""A sweep's `sweep.json`: all that its results depend on."""

import dataclasses
import functools
import json
import operator
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jrl.core.identity import digest
from jrl.envs import Env
from jrl.experiments.bookkeeping.fingerprints import fingerprint, first_edit, jax_settings
from jrl.experiments.bookkeeping.store import Readings
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import Outline
from jrl.storage import records
from jrl.storage.description import describe, difference, versions
from jrl.storage.migrations.edits import edit_by_hashes
from jrl.storage.migrations.envs import as_stored
from jrl.storage.migrations.readings import as_read
from jrl.storage.migrations.records import upgraded_sweep
from jrl.storage.plain import first_difference

Record = dict[str, Any]


def create(design: Design) -> Record:
    """Return the record of a new sweep. Its `"points"` are the first of each variant."""
    points = [describe(algo, design.readings(algo, env)) for algo, env in design.variants]
    known = {"points": points, "versions": versions()}
    return _shape(design) | known | {"jax": jax_settings(), "fingerprint": fingerprint(design)}


def read(path: Path) -> Record:
    """Return the record at `path`, in today's terms."""
    return upgraded_sweep(records.read(path))


def readings_of(stored: Record) -> Readings:
    """Return what gives an env as the networks of the stored runs read it."""
    return functools.partial(as_read, stored["points"][0]["readings"])


def as_begun(stored: Record, design: Design) -> Design:
    """Return `design` with its envs taken in as they were for the stored runs."""
    points = stored["points"]
    # A record may list more points than there are variants, where they differ in floats alone.
    points = points if len(points) == len(design.variants) else points[:1] * len(design.variants)
    envs = list(map(as_stored, points, _envs(design)))
    if all(map(operator.is_, envs, _envs(design))):
        return design
    variants = [x._replace(env=env) for x, env in zip(design.variants, envs, strict=True)]
    return dataclasses.replace(design, variants=variants)


def outline_of(stored: Record) -> Outline:
    return Outline(**{field.name: stored[field.name] for field in dataclasses.fields(Outline)})


def conflict(stored: Record, design: Design) -> str | None:
    """Return the first setting in which `design` is not the stored sweep."""
    shape, there = _shape(design), outline_of(stored)

    def compare(*names: str) -> str | None:
        return first_difference({k: stored[k] for k in names}, {k: shape[k] for k in names})

    def differences() -> Iterator[str | None]:
        yield compare("algorithm", "env", "steps")
        if stored["grid"] != shape["grid"]:
            yield f"grid is {stored['grid']} there and {shape['grid']} here"
        _, firsts = np.unique(there.variant(np.arange(there.size)), return_index=True)
        for description, point in zip(stored["points"], firsts.tolist(), strict=True):
            yield difference(description, *design.point(point), stored["fingerprint"] is None)
        # Only a value under a label of the user's can have changed unseen.
        for name, values in there.floats.items():
            yield first_difference(values, design.outline.floats.get(name), name)
        yield compare("evaluations", "eval_episodes", "start_from", "keep_best")

    return next(filter(None, differences()), None)


def edit(stored: Record, design: Design, only_env: bool = False) -> str | None:
    """Return how the design's code differs from that behind the stored results."""
    if stored["fingerprint"] is None:
        return edit_by_hashes(stored, _envs(design))
    return first_edit(stored["fingerprint"], design, only_env)


def _envs(design: Design) -> list[Env]:
    return [variant.env for variant in design.variants]


def _shape(design: Design) -> Record:
    counts = {"evaluations": len(design.plans[0].stops), "eval_episodes": design.episodes}
    outline = {f.name: getattr(design.outline, f.name) for f in dataclasses.fields(Outline)}
    start = {"start_from": design.weights and digest(design.weights)}
    best = {"keep_best": design.keep_best and str(design.keep_best)}
    return json.loads(json.dumps(outline | counts | start | best))
