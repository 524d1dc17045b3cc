"""Rules that move entries to places which are known in advance."""

import itertools

import jax
import numpy as np

from jrl.storage.onnx.graph import Rows, Rule, Step, Value, axes_of, longs


def _reshape(step: Step, x: Rows) -> str:
    order = step.params.get("dimensions") or range(x.ndim)
    return step.graph.reshape(step.graph.transpose(x, order), step.out.shape)


def _broadcast(step: Step, x: Rows) -> str:
    sizes = dict(zip(step.params["broadcast_dimensions"], x.shape, strict=True))
    name = step.graph.reshape(x, [sizes.get(axis, 1) for axis in range(step.out.ndim)])
    is_whole = x.size == step.out.size
    return name if is_whole else step.graph.op("Expand", name, longs(1, *step.out.shape))


def _slice(step: Step, x: Rows) -> str:
    if x.shape == step.out.shape:
        return x.name
    starts, ends = (longs(*step.params[name]) for name in ("start_indices", "limit_indices"))
    strides = longs(*step.params["strides"] or [1] * x.ndim)
    return step.graph.op("Slice", x, starts, ends, longs(*axes_of(range(x.ndim))), strides)


def _split(step: Step, x: Rows) -> list[Value]:
    cuts, axis = (0, *itertools.accumulate(step.params["sizes"])), step.params["axis"]
    spans = list(itertools.pairwise(cuts))
    return step.inline(lambda x: [jax.lax.slice_in_dim(x, *s, axis=axis) for s in spans], x)


def _concatenate(step: Step, *parts: Value) -> str:
    filled = (step.graph.rows(x) for x in parts if x.size)
    return step.graph.op("Concat", *filled, axis=step.params["dimension"] + 1)


def _pad(step: Step, x: Value, fill: Value) -> str | list[str]:
    config = np.reshape(step.params["padding_config"], (-1, 3))
    before, after, between = config.T
    if isinstance(fill, Rows) or between.any() or (config < 0).any():
        return _rearrange(step, x, fill)
    return step.graph.op("Pad", x, longs(0, *before, 0, *after), fill)


def _rearrange(step: Step, *operands: Value) -> list[str]:
    """The primitive itself, applied to the entries' numbers, tells where each of them goes."""
    graph, starts = step.graph, itertools.accumulate((x.size for x in operands), initial=0)
    numbers = (
        np.arange(start, start + x.size, dtype=np.int32).reshape(x.shape)
        for x, start in zip(operands, starts, strict=False)
    )
    flat = (graph.reshape(graph.rows(x), [x.size]) for x in operands if x.size)
    entries, tables = graph.op("Concat", *flat, axis=1), jax.tree.leaves(step.bind(*numbers))
    return [graph.op("Gather", entries, np.asarray(table), axis=1) for table in tables]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("rev", "stack", "tile", "unstack"), _rearrange),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "pad": _pad,
    "reshape": _reshape,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda step, x: step.graph.reshape(x, step.out.shape),
    "transpose": lambda step, x: step.graph.transpose(x, step.params["permutation"]),
}
