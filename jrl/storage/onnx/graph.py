"""The graph under construction, and what a rule is given to add to it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

FLOAT, INT, LONG, BOOL = map(np.dtype, ("float32", "int32", "int64", "bool"))


class Unsupported(Exception):
    """A step has no translation. The arguments say which kind of it, if others have one."""


@dataclass(frozen=True)
class Rows:
    """A tensor `[batch, *shape]`, of the type `held(dtype)`. Other values are constant arrays."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Value = Rows | np.ndarray


def held(dtype: Any) -> np.dtype:
    """Return the type in which `dtype` is computed. Runtimes lack many operators for the others."""
    if jnp.issubdtype(dtype, jnp.floating):
        return FLOAT
    if dtype == BOOL:
        return BOOL
    if jnp.issubdtype(dtype, jnp.integer) and np.can_cast(dtype, LONG):
        return INT if np.can_cast(dtype, INT) else LONG
    raise Unsupported(f"with values of the type {dtype}")


class Node(NamedTuple):
    """One of ONNX's operators, applied to tensors by their names."""

    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph:
    """Nodes in the order of their use. `batched` names a tensor whose first axis is the batch."""

    def __init__(self, batched: str) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names: dict[Any, str] = {}
        self._reshaped: dict[str, str] = {}
        self._batch = self.op("Shape", batched, end=1)

    def op(self, kind: str, *inputs: str | Value, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count: int, kind: str, *inputs: str | Value, **attributes: Any) -> list[str]:
        """Add a node that has `count` results."""
        outputs = [f"{kind}_{len(self.nodes)}_{index}" for index in range(count)]
        self.nodes.append(Node(kind, [self.name(x) for x in inputs], outputs, attributes))
        return outputs

    def name(self, x: str | Value) -> str:
        """Return the name of a tensor. Equal constants are stored once."""
        if isinstance(x, str | Rows):
            return x if isinstance(x, str) else x.name
        with np.errstate(over="ignore"):
            x = np.asarray(x, held(x.dtype))
        name = self._names.setdefault((x.dtype, x.shape, x.tobytes()), f"Fixed_{len(self._names)}")
        self.constants[name] = x
        return name

    def cast(self, x: Value, dtype: Any) -> str:
        """Return `x` in the type that holds `dtype`."""
        return self.name(x) if held(x.dtype) == held(dtype) else self.op("Cast", x, to=held(dtype))

    def wrapped(self, name: str, dtype: Any) -> str:
        """Return a result as `dtype` has it: an integer overflows at its own width."""
        if held(dtype) in (FLOAT, dtype):
            return name
        return self.op("Cast", self.op("Cast", name, to=np.dtype(dtype)), to=held(dtype))

    def reshape(self, x: str | Rows, shape: Sequence[int]) -> str:
        """Return `x` as `[-1, *shape]`."""
        if isinstance(x, Rows) and x.shape == tuple(shape):
            return x.name
        source = self._reshaped.get(self.name(x), self.name(x))
        name = self.op("Reshape", source, longs(-1, *shape))
        self._reshaped[name] = source
        return name

    def transpose(self, x: Rows, order: Sequence[int]) -> Rows:
        """Return `x` with the axes of each row in that order."""
        shape, long = tuple(x.shape[i] for i in order), [i for i in order if x.shape[i] > 1]
        if long == sorted(long):
            return Rows(self.reshape(x, shape), shape, x.dtype)
        return Rows(self.op("Transpose", x, perm=[0, *axes_of(order)]), shape, x.dtype)

    def rows(self, x: Value) -> Rows:
        """Return `x` with the batch axis, which a constant is repeated along."""
        if isinstance(x, Rows):
            return x
        shape = self.op("Concat", self._batch, longs(*x.shape), axis=0) if x.ndim else self._batch
        return Rows(self.op("Expand", x, shape), x.shape, x.dtype)

    def needed(self, outputs: Sequence[str]) -> tuple[list[Node], dict[str, np.ndarray]]:
        """Return the nodes and the constants from which `outputs` follow."""
        wanted, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.outputs):
                wanted.update(node.inputs)
                nodes.append(node)
        return nodes[::-1], {name: x for name, x in self.constants.items() if name in wanted}


class Step(NamedTuple):
    """One use of a primitive. A rule is `rule(step, *operands)`, and returns the results' names.

    Attributes:
        out: The shape and the dtype of the first result, for one row.
        bind: Applies the primitive, with its params, to arrays.
        inline: `inline(function, *values)` translates a JAX function, and lists its results.
        follow: The same for a jaxpr.
    """

    graph: Graph
    params: dict[str, Any]
    out: Any
    bind: Callable[..., Any]
    inline: Callable[..., list[Any]]
    follow: Callable[..., list[Any]]


Rule = Callable[..., Any]


def longs(*numbers: int) -> np.ndarray:
    """Return shapes, axes or bounds as ONNX's operators take them."""
    return np.array(numbers, LONG)


def axes_of(axes: Sequence[int]) -> list[int]:
    """Return where the axes of a row lie in a batch."""
    return [int(axis) + 1 for axis in axes]
