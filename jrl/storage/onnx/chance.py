"""Random draws that the runtime makes afresh, for each call and each row."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jrl.storage.onnx.graph import FLOAT, LONG, Graph, Rows, Unsupported, held, longs

# A float32 from RandomUniform has too few bits for a whole word.
_PART = 2**16


@dataclass(frozen=True)
class Chance:
    """A key that differs in each call and row. It is split and folded as `stand_in` is.

    The stand-in only tells keys apart, so that a key that is used twice draws the same twice.
    """

    stand_in: Any


class Draws:
    """The random bits of a graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._words: dict[tuple[bytes, int], str] = {}

    def bits(self, keys: Chance, out: Any) -> Rows:
        """Return what `random_bits` does: for each of `keys`, an equal share of `out`."""
        graph, count = self._graph, out.size // keys.stand_in.size
        if out.dtype.itemsize > 4:
            raise Unsupported("of 64 bits, as in a draw of float64")
        data = np.asarray(jax.random.key_data(keys.stand_in)).reshape(keys.stand_in.size, -1)
        shares = [(each.tobytes(), count) for each in data]
        for share in (share for share in shares if share not in self._words):
            self._words[share] = self._drawn(count)
        words = graph.op("Concat", *(self._words[share] for share in shares), axis=1)
        bits = graph.op("Cast", graph.op("Cast", words, to=out.dtype), to=held(out.dtype))
        return Rows(graph.reshape(bits, out.shape), out.shape, out.dtype)

    def _drawn(self, count: int) -> str:
        graph, like = self._graph, self._graph.rows(np.zeros((), FLOAT))
        shaped = graph.op("Expand", graph.reshape(like, (1, 1)), longs(1, count, 2))
        uniform = graph.op("RandomUniformLike", shaped, high=float(_PART))
        parts = graph.op("Cast", graph.op("Min", uniform, np.array(_PART - 1, FLOAT)), to=LONG)
        low, high = (graph.op("Gather", parts, np.array(i, LONG), axis=2) for i in range(2))
        return graph.op("Add", low, graph.op("Mul", high, np.array(_PART, LONG)))
