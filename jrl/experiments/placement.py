"""Which runs go where, and how many fit at once."""

import math
import os
from typing import Any, NamedTuple

import jax
import psutil

# A run's peak use over the size of its arrays: room for XLA's temporaries and for a host copy.
HEADROOM = 2


class Lane(NamedTuple):
    """One host thread's place to train.

    Attributes:
        device: Where the arrays live.
        width: The number of runs in one `vmap`, or None for one run at a time without it.
    """

    device: Any
    width: int | None


def lanes(runs: int, run_bytes: int) -> list[Lane]:
    """Return lanes that keep the hardware busy with `runs` runs, within its memory."""
    devices = jax.local_devices()
    free = min(free_bytes(device) for device in devices)
    fit = free // (HEADROOM * run_bytes)
    if fit < 1:
        raise ValueError(
            f"One run needs {format_bytes(HEADROOM * run_bytes)} of memory, but "
            f"{format_bytes(free)} is free. Lower buffer_size or num_envs."
        )
    if not vmaps(devices[0]):
        count = min(max(cores(), len(devices)), runs, fit)
        return [Lane(devices[index % len(devices)], None) for index in range(count)]
    # Equal widths in the fewest waves, so that one compilation serves all with little padding.
    waves = math.ceil(runs / (fit * len(devices)))
    width = math.ceil(runs / (waves * len(devices)))
    return [Lane(device, width) for device in devices[: math.ceil(runs / width)]]


def vmaps(device: Any) -> bool:
    """Whether runs share a `vmap` on `device`.

    A CPU is faster with a thread for each core, and a run's numbers then do not depend on its
    neighbours.
    """
    return device.platform != "cpu"


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_bytes(device: Any) -> int:
    """Return the memory that new arrays on `device` can take."""
    stats = device.memory_stats()
    if stats is None:
        return psutil.virtual_memory().available
    return stats["bytes_limit"] - stats["bytes_in_use"]


def tree_bytes(tree: Any) -> int:
    """Return the size of a pytree of arrays, or of their shapes and dtypes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
