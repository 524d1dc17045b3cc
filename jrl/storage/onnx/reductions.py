"""Rules that combine or order the entries along axes."""

from functools import partial

import numpy as np

from jrl.storage.onnx.graph import (
    BOOL,
    INT,
    Rows,
    Rule,
    Step,
    Unsupported,
    Value,
    axes_of,
    held,
    longs,
)


def _numbers(step: Step, x: Value) -> str:
    return step.graph.cast(step.graph.rows(x), INT if x.dtype == BOOL else x.dtype)


def _as(step: Step, name: str, dtype: np.dtype) -> str:
    if dtype == BOOL:
        return step.graph.op("Cast", name, to=BOOL)
    return step.graph.wrapped(name, dtype)


def _reduce(kind: str, step: Step, x: Rows) -> str:
    # Given no axes, ONNX would reduce them all.
    if not (axes := axes_of(step.params["axes"])):
        return x.name
    return _as(step, step.graph.op(kind, _numbers(step, x), longs(*axes), keepdims=0), x.dtype)


def _reduce_flags(kind: str, step: Step, x: Rows) -> str:
    if x.dtype != BOOL:
        raise Unsupported("of integers")
    return _reduce(kind, step, x)


def _find(kind: str, step: Step, x: Rows) -> str:
    (axis,) = axes_of(step.params["axes"])
    index = step.graph.op(kind, _numbers(step, x), axis=axis, keepdims=0)
    return step.graph.op("Cast", index, to=held(step.out.dtype))


def _cumsum(step: Step, x: Rows) -> str:
    axis, reverse = np.array(step.params["axis"] + 1), int(step.params["reverse"])
    return _as(step, step.graph.op("CumSum", _numbers(step, x), axis, reverse=reverse), x.dtype)


def _top_k(step: Step, x: Rows) -> list[str]:
    count, axis = longs(step.params["k"]), step.params["axis"] + 1
    values, order = step.graph.ops(2, "TopK", _numbers(step, x), count, axis=axis)
    return [_as(step, values, x.dtype), step.graph.op("Cast", order, to=INT)]


def _sort(step: Step, *operands: Value) -> list[str]:
    """TopK puts the lower index first among equals, so the sort is stable."""
    if step.params["num_keys"] != 1:
        raise Unsupported("by several keys")
    graph, keys, axis = step.graph, operands[0], step.params["dimension"]
    count = longs(keys.shape[axis])
    _, order = graph.ops(2, "TopK", _numbers(step, keys), count, axis=axis + 1, largest=0)
    return [graph.op("GatherElements", graph.rows(x), order, axis=axis + 1) for x in operands]


RULES: dict[str, Rule] = {
    "argmax": partial(_find, "ArgMax"),
    "argmin": partial(_find, "ArgMin"),
    "cumsum": _cumsum,
    "reduce_and": partial(_reduce_flags, "ReduceMin"),
    "reduce_max": partial(_reduce, "ReduceMax"),
    "reduce_min": partial(_reduce, "ReduceMin"),
    "reduce_or": partial(_reduce_flags, "ReduceMax"),
    "reduce_prod": partial(_reduce, "ReduceProd"),
    "reduce_sum": partial(_reduce, "ReduceSum"),
    "sort": _sort,
    "top_k": _top_k,
}
