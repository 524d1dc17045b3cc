"""Which runs go where, and how many fit at once."""

import math
import os
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh

from jrl.core.memory import format_bytes, free_bytes, free_host_bytes
from jrl.core.mesh import is_count, mesh_of, read_devices


class Lane(NamedTuple):
    """One host thread's place to train.

    Attributes:
        device: Where the arrays live.
        width: The number of runs in one `vmap`, or None for one run at a time without it.
        mesh: The devices that its one run is split over, of which `device` evaluates.
    """

    device: Any
    width: int | None
    mesh: Mesh | None = None

    def is_free(self, busy: list["Lane"]) -> bool:
        """Whether it can work beside `busy`. A `vmap` needs a device, and a single run a core."""
        if self.mesh is not None:
            return self not in busy
        if self.width is None:
            return len(busy) < threads() and not any(x.width for x in busy)
        return self.device in idle(busy)


def meshes_for(devices: Any) -> tuple[Mesh, ...]:
    """Return the groups that a sweep's `devices` stand for."""
    if devices is None:
        return ()
    one, local = read_devices(devices), jax.local_devices()
    if not is_count(devices) or (size := len(one)) > len(local):
        return (mesh_of(one),)
    return tuple(mesh_of(local[i * size : (i + 1) * size]) for i in range(len(local) // size))


def lanes_of(meshes: tuple[Mesh, ...]) -> list[Lane]:
    return [Lane(mesh.local_devices[0], None, mesh) for mesh in meshes]


def idle(busy: list[Lane]) -> list[Any]:
    """Return the local devices that no lane in `busy` is on."""
    return [device for device in jax.local_devices() if all(x.device != device for x in busy)]


def lanes(
    runs: int, run_bytes: int, host_bytes: int = 0, alone: bool = False, devices: Any = None
) -> list[Lane]:
    """Return lanes that keep the hardware busy with `runs` runs, within its memory.

    A run takes `run_bytes` on its device, and `host_bytes` beside that of an accelerator. Runs
    that must go `alone` get a thread each on any device. `devices` are those to use, if not all.
    """
    devices = devices or jax.local_devices()
    free = min(free_bytes(device) for device in devices)
    fit = free // run_bytes
    if fit < 1:
        raise ValueError(
            f"One run needs {format_bytes(run_bytes)} of memory, but "
            f"{format_bytes(free)} is free. Lower buffer_size or num_envs."
        )
    if alone or not vmaps(devices[0]):
        count = min(threads(), runs, fit)
        return [Lane(devices[index % len(devices)], None) for index in range(count)]
    fit = max(1, min(fit, free_host_bytes() // max(1, host_bytes * len(devices))))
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


def threads() -> int:
    """Return how many runs that share no `vmap` are trained at once."""
    return max(cores(), jax.local_device_count())


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
