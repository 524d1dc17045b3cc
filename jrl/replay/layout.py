"""How a step lies in memory: its small leaves side by side in one row.

A sample is then one gather and one cache miss rather than one for each leaf. It also keeps XLA
from copying a narrow leaf's whole buffer at every step, which it does when it can fuse that
leaf's write into the read that follows.
"""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.inputs import as_shape
from jrl.tree import by_path

# Grid images go in the row too, or XLA fuses their gather into a convolution's patches and runs
# it element by element. Joining a still larger leaf would only cost a copy.
_SMALL = 1024


@dataclasses.dataclass(frozen=True)
class Layout:
    """The structure of a step, and the shape and dtype of each leaf without leading axes."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]

    @classmethod
    def of(cls, step: Any) -> Self:
        """Read the layout from a step with one leading axis."""
        leaves, structure = jax.tree.flatten(step)
        if len({x.shape[:1] for x in leaves}) != 1 or not leaves[0].shape:
            shapes = {path: x.shape for path, x in by_path(step).items()}
            raise ValueError(f"Every leaf of a step must be [envs, ...], but they are {shapes}.")
        return cls(structure, tuple(jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in leaves))

    def conform(self, step: Any, envs: int) -> Any:
        """Return `step` in the layout's shapes and dtypes, unless that would lose something."""

        def convert(path: Any, leaf: jax.ShapeDtypeStruct, value: Any) -> Array:
            name, value = f"step{jax.tree_util.keystr(path)}", jnp.asarray(value)
            if jnp.issubdtype(leaf.dtype, jnp.integer) and jnp.issubdtype(value.dtype, jnp.inexact):
                raise ValueError(f"{name} holds floats, but the buffer was made for {leaf.dtype}.")
            return as_shape(value, (envs, *leaf.shape), leaf.dtype, name)

        return jax.tree.map_with_path(convert, self.structure.unflatten(self.leaves), step)

    def pack(self, step: Any) -> dict[str, Array]:
        """Return `{"row": uint32[..., width]}`, and each other leaf under its index."""
        packed, words = {}, []
        pairs = zip(self.leaves, self.structure.flatten_up_to(step), strict=True)
        for index, (leaf, x) in enumerate(pairs):
            x = jnp.asarray(x, leaf.dtype)
            if _in_row(leaf):
                bits = x.astype(jnp.uint32) if x.dtype == bool else x.view(jnp.uint32)
                words.append(bits.reshape(*x.shape[: x.ndim - leaf.ndim], math.prod(leaf.shape)))
            else:
                packed[str(index)] = x
        return packed | ({"row": jnp.concatenate(words, axis=-1)} if words else {})

    def unpack(self, packed: dict[str, Array]) -> Any:
        """Undo `pack`, for any leading axes."""
        leaves, start = [], 0
        for index, leaf in enumerate(self.leaves):
            if _in_row(leaf):
                bits = packed["row"][..., start : start + math.prod(leaf.shape)]
                start += bits.shape[-1]
                x = bits.astype(bool) if leaf.dtype == bool else bits.view(leaf.dtype)
                leaves.append(x.reshape(*x.shape[:-1], *leaf.shape))
            else:
                leaves.append(packed[str(index)])
        return jax.tree.unflatten(self.structure, leaves)


def _in_row(leaf: jax.ShapeDtypeStruct) -> bool:
    is_flag = leaf.dtype == bool and leaf.ndim == 0
    return is_flag or (leaf.dtype.itemsize == 4 and math.prod(leaf.shape) <= _SMALL)
