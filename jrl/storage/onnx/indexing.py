"""Rules that read and write at indices. Each finds the places in the flattened operand first."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrl.storage.onnx.graph import BOOL, INT, Rows, Rule, Step, Unsupported, Value

_Shape = Sequence[int]


def _places(shape: _Shape, window: _Shape, axes: Any, indices: Array) -> tuple[Array, Array]:
    """Return the flat places that a gather reads, once clipped, and which needed no clipping."""
    numbers = jnp.arange(math.prod(shape), dtype=INT).reshape(shape)
    origin = lax.gather(numbers, jnp.zeros_like(indices), axes, tuple(window), mode="clip")
    moved, inside = jnp.zeros(indices.shape[:-1], INT), jnp.ones(indices.shape[:-1], bool)
    for column, axis in enumerate(axes.start_index_map):
        start = indices[..., column].astype(INT)
        clipped = jnp.clip(start, 0, shape[axis] - window[axis])
        moved, inside = moved + clipped * math.prod(shape[axis + 1 :]), inside & (start == clipped)
    moved, inside = (jnp.expand_dims(x, axes.offset_dims) for x in (moved, inside))
    return origin + moved, inside


def _read(step: Step, x: Value, places: Value) -> Rows:
    graph = step.graph
    if not isinstance(x, Rows):
        name = graph.op("Gather", x.ravel(), places)
    elif not isinstance(places, Rows):
        name = graph.op("Gather", graph.reshape(x, [x.size]), places, axis=1)
    else:
        flat = (graph.reshape(each, [each.size]) for each in (x, places))
        name = graph.reshape(graph.op("GatherElements", *flat, axis=1), places.shape)
    return Rows(name, places.shape, x.dtype)


def _gather(step: Step, x: Value, indices: Value) -> Rows | list[Value]:
    find = partial(_places, x.shape, step.params["slice_sizes"], step.params["dimension_numbers"])
    places, inside = step.inline(find, indices)
    found = _read(step, x, places)
    if step.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return found
    return step.inline(jnp.where, inside, found, np.array(step.params["fill_value"], x.dtype))


def _write(reduction: str, step: Step, x: Value, places: Value, updates: Value) -> str:
    """The place past the last takes the updates that are dropped."""
    graph, dtype = step.graph, INT if x.dtype == BOOL else x.dtype

    def flat(x: Array, places: Array, updates: Array) -> list[Array]:
        return [
            jnp.pad(x.ravel().astype(dtype), (0, 1)),
            places.ravel(),
            updates.ravel().astype(dtype),
        ]

    operands = map(graph.rows, step.inline(flat, x, places, updates))
    name = graph.op("ScatterElements", *operands, axis=1, reduction=reduction)
    written = Rows(graph.wrapped(name, dtype), (x.size + 1,), dtype)
    return graph.name(step.inline(lambda y: y[:-1].reshape(x.shape).astype(x.dtype), written)[0])


def _scatter(reduction: str, step: Step, x: Value, indices: Value, updates: Value) -> str:
    if reduction == "none" and step.params["update_jaxpr"] is not None:
        raise Unsupported("with a function of its own, as in x.at[i].apply")
    given = step.params["dimension_numbers"]
    axes, sizes = lax.GatherDimensionNumbers(*given), iter(given.update_window_dims)
    single = *given.inserted_window_dims, *given.operand_batching_dims
    window = [1 if axis in single else updates.shape[next(sizes)] for axis in range(x.ndim)]

    def find(indices: Array) -> Array:
        places, inside = _places(x.shape, window, axes, indices)
        is_clipped = step.params["mode"] == lax.GatherScatterMode.CLIP
        return places if is_clipped else jnp.where(inside, places, x.size)

    return _write(reduction, step, x, step.inline(find, indices)[0], updates)


def _window(step: Step, shape: _Shape, window: _Shape, starts: Sequence[Value]) -> Value:
    every = tuple(range(len(shape)))
    axes = lax.GatherDimensionNumbers(every, (), every)
    return step.inline(lambda *at: _places(shape, window, axes, jnp.stack(at))[0], *starts)[0]


def _dynamic_slice(step: Step, x: Value, *starts: Value) -> Rows:
    return _read(step, x, _window(step, x.shape, step.out.shape, starts))


def _dynamic_update(step: Step, x: Value, update: Value, *starts: Value) -> str:
    return _write("none", step, x, _window(step, x.shape, update.shape, starts), update)


RULES: dict[str, Rule] = {
    **{f"scatter-{name}": partial(_scatter, name) for name in ("add", "max", "min", "mul")},
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "scatter": partial(_scatter, "none"),
}
