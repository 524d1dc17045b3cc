"""What random play scores on the tasks of a sweep in which runs diverged."""

from pathlib import Path

import jax

from jrl.storage import records

FILE = "random-play.json"

Baselines = dict[int, dict[str, float]]
"""Each metric, by the first grid point of each task."""


def read(directory: Path | None) -> Baselines:
    if directory is None or not records.is_whole(directory / FILE, "points"):
        return {}
    return {int(point): x for point, x in records.read(directory / FILE)["points"].items()}


def write(directory: Path, baselines: Baselines) -> None:
    """A finished sweep may lie in a folder that can only be read."""
    if jax.process_index() == 0 and records.is_writable(directory):
        records.write(directory / FILE, {"points": baselines})
