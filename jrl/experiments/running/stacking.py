"""Runs' arrays between the host, where each run has its own, and a lane, where they are stacked."""

from typing import Any

import jax
import numpy as np

from jrl.core import mesh
from jrl.core.inputs import is_key
from jrl.experiments.running.placement import Lane


def place(rows: list[Any], lane: Lane, layout: Any = mesh.WHOLE) -> Any:
    """Put one row on the lane's device, or stack the rows and pad them to its width."""
    if lane.mesh is not None:
        return mesh.put(rows[0], lane.mesh, layout)
    if lane.width is None:
        return jax.device_put(rows[0], lane.device)
    # Seeds of one grid point share their settings, which are then flattened once.
    unique = {id(row): row for row in rows}
    numbers = {identity: number for number, identity in enumerate(unique)}
    picks = [numbers[id(row)] for row in rows + rows[-1:] * (lane.width - len(rows))]

    def stack(*leaves: Any) -> Any:
        if is_key(leaves[0]):
            data = stack(*map(jax.random.key_data, leaves))
            return jax.random.wrap_key_data(data, dtype=leaves[0].dtype)
        return np.stack(leaves)[picks]

    return jax.device_put(jax.tree.map(stack, *unique.values()), lane.device)


def split(tree: Any, count: int, lane: Lane) -> list[Any]:
    """Undo `place`, for the first `count` rows."""
    leaves, structure = jax.tree.flatten(tree)
    leaves = list(map(mesh.on_host, leaves))
    if lane.width is None:
        return [jax.tree.unflatten(structure, leaves)]
    return [jax.tree.unflatten(structure, [x[row, ...] for x in leaves]) for row in range(count)]
