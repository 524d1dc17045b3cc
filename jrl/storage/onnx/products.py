"""Rules for matrix products and convolutions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrl.storage.onnx.graph import (
    BOOL,
    FLOAT,
    INT,
    Graph,
    Rows,
    Rule,
    Step,
    Unsupported,
    Value,
    longs,
)


def _dot(step: Step, x: Value, y: Value) -> str:
    graph, dtype = step.graph, INT if step.out.dtype == BOOL else step.out.dtype
    (x_summed, y_summed), (x_paired, y_paired) = step.params["dimension_numbers"]
    x_free = [axis for axis in range(x.ndim) if axis not in (*x_summed, *x_paired)]
    y_free = [axis for axis in range(y.ndim) if axis not in (*y_summed, *y_paired)]

    def joined(z: Value, *groups: Sequence[int]) -> Value:
        order = [axis for group in groups for axis in group]
        shape = [math.prod(z.shape[axis] for axis in group) for group in groups]
        return step.inline(lambda z: z.transpose(order).reshape(shape).astype(dtype), z)[0]

    if not isinstance(x, Rows):
        flipped = _by_weights(
            graph, joined(y, y_paired, y_free, y_summed), joined(x, x_paired, x_summed, x_free)
        )
        product = graph.transpose(flipped, (0, 2, 1)).name
    else:
        left, right = joined(x, x_paired, x_free, x_summed), joined(y, y_paired, y_summed, y_free)
        is_fixed = not isinstance(right, Rows)
        product = (
            _by_weights(graph, left, right).name if is_fixed else graph.op("MatMul", left, right)
        )
    result = graph.reshape(graph.wrapped(product, dtype), step.out.shape)
    return graph.cast(Rows(result, step.out.shape, dtype), step.out.dtype)


def _by_weights(graph: Graph, x: Any, weights: Any) -> Rows:
    """Multiply `[copies, m, k]` by `[copies, k, n]`, in one product for each copy."""
    (copies, m, k), n = x.shape, weights.shape[2]
    if copies == 1:
        product = graph.op("MatMul", graph.reshape(x, [k]), weights[0])
        return Rows(graph.reshape(product, (1, m, n)), (1, m, n), x.dtype)
    swap = partial(graph.op, "Transpose", perm=[1, 0, 2, 3])
    product = graph.op("MatMul", graph.op("Reshape", swap(x), longs(copies, -1, k)), weights)
    return Rows(
        swap(graph.op("Reshape", product, longs(copies, -1, m, n))), (copies, m, n), x.dtype
    )


def _convolve(step: Step, x: Value, kernel: Value) -> Rows:
    graph, params = step.graph, step.params
    if isinstance(kernel, Rows):
        raise Unsupported("with a kernel that depends on the observation")
    if params["batch_group_count"] != 1 or not jnp.issubdtype(x.dtype, jnp.floating):
        raise Unsupported("of integers, or with a batch_group_count")
    x_order, kernel_order, out_order = params["dimension_numbers"]
    pads = np.reshape(params["padding"], (-1, 2))

    def prepared(x: Array) -> Array:
        """ONNX's Conv neither crops nor spreads its input, as a transposed convolution asks."""
        edges = zip(np.minimum(pads, 0).tolist(), params["lhs_dilation"], strict=True)
        config = [(0, 0, 0)] * 2 + [(low, high, spread - 1) for (low, high), spread in edges]
        x = x.transpose(x_order).astype(FLOAT)
        return lax.pad(x, FLOAT.type(0), config) if np.any(config) else x

    (images,) = step.inline(prepared, x)
    result = graph.op(
        "Conv",
        graph.reshape(images, images.shape[1:]),
        kernel.transpose(kernel_order),
        dilations=list(params["rhs_dilation"]),
        group=params["feature_group_count"],
        pads=np.maximum(pads, 0).T.ravel().tolist(),
        strides=list(params["window_strides"]),
    )
    shape = tuple(step.out.shape[axis] for axis in out_order)
    maps = Rows(graph.reshape(result, shape), shape, step.out.dtype)
    return graph.transpose(maps, np.argsort(out_order).tolist())


RULES: dict[str, Rule] = {"conv_general_dilated": _convolve, "dot_general": _dot}
