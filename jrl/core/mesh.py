"""One run on several devices.

Code is traced for the whole run, with whole batches, and XLA splits it along the arrays' layout. A
layout therefore changes where the work is done, and never its meaning. What XLA could only split
at the price of collectives goes through `on_each`, which is `shard_map`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding

from jrl.core.inputs import as_int, is_key, is_many

T = TypeVar("T")

AXIS = "jrl_devices"
WHOLE, ROWS = jax.P(), jax.P(AXIS)
"""On every device, or split along the first axis."""


def read_devices(devices: Any) -> list[Any]:
    """Return the devices that a list of them, a count or `"all"` stands for."""
    present = jax.devices()
    if isinstance(devices, str) and devices.strip().lower() == "all":
        return present
    if isinstance(devices, jax.Device):
        return [devices]
    if is_count(devices):
        if (count := as_int(devices, "devices", minimum=1)) > len(present):
            raise ValueError(
                f"devices is {count}, but JAX has {len(present)}. For several CPU devices, set "
                "JAX_NUM_CPU_DEVICES before Python starts."
            )
        return (jax.local_devices() if count <= jax.local_device_count() else present)[:count]
    listed = list(np.ravel(np.array(list(devices), object)))
    if not listed or not all(isinstance(x, jax.Device) for x in listed):
        raise ValueError(f'devices must be like jax.devices(), 4 or "all", not {devices!r}.')
    if len(set(listed)) < len(listed):
        raise ValueError("devices names a device twice.")
    return listed


def is_count(devices: Any) -> bool:
    """Whether `devices` says how many, and not which."""
    return not is_many(devices) and not isinstance(devices, jax.Device)


def mesh_of(devices: list[Any]) -> Mesh:
    """Return the mesh of one run, which has only this process's devices or some of every one's."""
    hosts = {device.process_index for device in devices}
    if hosts != {jax.process_index()} and len(hosts) != jax.process_count():
        raise ValueError(
            f"devices are those of the processes {sorted(hosts)}, of {jax.process_count()}. Give a "
            "run the devices of its own process, or some of each."
        )
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def spans_hosts(mesh: Mesh | None) -> bool:
    return mesh is not None and bool(mesh.is_multi_process)


def over(mesh: Mesh | None, function: Callable[..., T]) -> Callable[..., T]:
    """Return `function`, to be traced as part of a run on `mesh`, if there is one."""
    if mesh is None:
        return function

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return function(*arguments)

    return call


def count() -> int:
    """Return the number of devices that the code being traced is split over."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.auto_axes else 1


def by_rows(tree: Any, devices: int) -> Any:
    """Return the layout that splits each leaf whose first axis allows it."""
    return jax.tree.map(lambda x: ROWS if x.ndim and not x.shape[0] % devices else WHOLE, tree)


def split(tree: T) -> T:
    """Ask for `tree` to be split by rows."""
    return tree if count() == 1 else jax.lax.with_sharding_constraint(tree, by_rows(tree, count()))


def whole(tree: T) -> T:
    """Ask for all of `tree` on every device, where its sums then need no collective."""
    return tree if count() == 1 else jax.lax.with_sharding_constraint(tree, WHOLE)


def on_each(function: Callable[..., T], inputs: Any, outputs: Any) -> Callable[..., T]:
    """Return `function` for each device's own part of arguments with the layouts `inputs`."""
    if count() == 1:
        return function
    return jax.shard_map(function, in_specs=inputs, out_specs=outputs, check_vma=False)


def each_row(function: Callable[..., T], rows: int) -> Callable[..., T]:
    """Return `jax.vmap(function)`, in which each device works on its own rows alone."""
    return jax.vmap(function) if rows % count() else on_each(jax.vmap(function), ROWS, ROWS)


def dealt(make: Callable[[Any], Any], source: Any, rows: int) -> Any:
    """Return the `rows` of `make(source)`. Each device makes them all, and keeps its share."""

    def own(source: Any) -> Any:
        return jax.lax.dynamic_slice_in_dim(make(source), jax.lax.axis_index(AXIS) * share, share)

    share, rest = divmod(rows, count())
    return make(source) if rest or count() == 1 else on_each(own, WHOLE, ROWS)(source)


def own_key(key: Any) -> Any:
    """Within `on_each`, return a key that no other device has."""
    is_within = AXIS in jax.sharding.get_abstract_mesh().manual_axes
    return jax.random.fold_in(key, jax.lax.axis_index(AXIS)) if is_within else key


def mulhi(x: Any, y: Any) -> Any:
    """`jax.lax.mulhi` of uint32s, which XLA cannot have in a program for several devices."""
    if jax.sharding.get_abstract_mesh().empty:
        return jax.lax.mulhi(x, y)
    (x_high, x_low), (y_high, y_low) = ((each >> 16, each & 0xFFFF) for each in (x, y))
    middle = x_high * y_low + (x_low * y_low >> 16)
    return x_high * y_high + (middle >> 16) + (x_low * y_high + (middle & 0xFFFF) >> 16)


def shardings(mesh: Mesh, layout: Any) -> Any:
    return jax.tree.map(functools.partial(NamedSharding, mesh), layout)


def put(tree: T, mesh: Mesh, layout: Any = WHOLE) -> T:
    """Lay out a copy of `tree`, which every process has whole."""

    def one(x: Any, sharding: NamedSharding) -> Any:
        if is_key(x):
            return jax.random.wrap_key_data(one(jax.random.key_data(x), sharding), dtype=x.dtype)
        if not spans_hosts(mesh):
            return jax.device_put(x, sharding, may_alias=False)
        # `device_put` would compare the processes' values, by a collective.
        return jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__)

    return jax.tree.map(one, tree, jax.tree.broadcast(shardings(mesh, layout), tree))


def nearest(tree: T) -> T:
    """Return this process's first copy of arrays that are whole on every device."""
    return jax.tree.map(lambda x: x.addressable_data(0), tree)


def on_host(x: Any) -> Any:
    """Return a whole copy of an array. If it is split over processes, all must call this."""
    if is_key(x):
        return jax.random.wrap_key_data(on_host(jax.random.key_data(x)), dtype=x.dtype)
    is_here = not isinstance(x, jax.Array) or x.is_fully_addressable or x.is_fully_replicated
    x = x if is_here else multihost_utils.process_allgather(x, tiled=True)
    # A CPU would give a view, which keeps its buffer from being donated. Others give a copy.
    is_copied = isinstance(x, jax.Array) and all(each.platform != "cpu" for each in x.devices())
    return np.asarray(x) if is_copied else np.array(x)


def highest(mesh: Mesh | None, *values: int) -> list[int]:
    """Return the highest of each value over the run's processes, so that they act as one."""
    if not spans_hosts(mesh):
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()
