"""Stored arrays under the paths that they have today."""

from typing import Any

import numpy as np

from jrl.algorithms import DQN, Algorithm
from jrl.storage.migrations.formats import edition_in
from jrl.tree import by_path

Arrays = dict[str, np.ndarray]


def upgraded_arrays(arrays: Arrays, manifest: dict[str, Any], algo: Algorithm[Any]) -> Arrays:
    """Return the arrays of `algo` from a checkpoint of any format. Every reader calls this.

    They are one run's, or have the leading axes of `manifest["stack"]`.
    """
    if edition_in(manifest) == 1:
        arrays = _with_episode_lengths(arrays)
    return _with_todays_fields(arrays, manifest, algo) if edition_in(manifest) <= 2 else arrays


def _with_todays_fields(arrays: Arrays, manifest: dict[str, Any], algo: Algorithm[Any]) -> Arrays:
    """Stacked runs hold today's floats of their algorithm, and a categorical DQN its stretch."""
    unused = {f"algo/{name}" for name in manifest.get("unused", ())}
    ones, added = np.ones_like(arrays["state/clock/length"]), Arrays()
    if "algo/gamma" in arrays:
        added |= {path: np.float32(x) * ones for path, x in by_path({"algo": algo}).items()}
    if isinstance(algo, DQN) and algo.distribution == "categorical":
        added |= {f"{x}/stretch": ones for x in ("state", "best") if f"{x}/clock/length" in arrays}
    return added | {path: x for path, x in arrays.items() if path not in unused}


def _with_episode_lengths(arrays: Arrays) -> Arrays:
    """Add the lengths of the episodes under way, from gymnax's own count where there is one."""
    returns = [x for path, x in arrays.items() if path.startswith("collector/episode_return")]
    if not returns or "collector/episode_length" in arrays:
        return arrays
    # A team's returns have the agents as their last axis.
    shape = returns[0].shape if "collector/episode_return" in arrays else returns[0].shape[:-1]
    time = arrays.get("collector/env_state/time", np.zeros(shape))
    return arrays | {"collector/episode_length": time.astype(np.int32)}
