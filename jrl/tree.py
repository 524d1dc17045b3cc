"""What parameter trees need beyond `jax.tree`: soft updates, paths, selection and a table."""

from fnmatch import fnmatchcase
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jrl.core.fields import clean
from jrl.kernel.steps import blend
from jrl.settings import Fraction

__all__ = ["by_path", "polyak_update", "select", "table"]

Tree = TypeVar("Tree")


def polyak_update(params: Tree, target: Tree, tau: ArrayLike) -> Tree:
    """Return `tau * params + (1 - tau) * target`, leaf by leaf, in the dtypes of `target`.

    The scalar `tau` gives an exact copy of `params` at 1 and of `target` at 0. Integer leaves,
    such as counters, cannot be blended, and are copied from `params` whenever `tau` is above 0.
    """
    clean(tau, Fraction, "tau")

    def check(new: Array, old: Array) -> None:
        if jnp.shape(new) != jnp.shape(old):
            raise ValueError(
                f"params has a leaf {jnp.shape(new)} where target has {jnp.shape(old)}."
            )

    jax.tree.map(check, params, target)
    return blend(tau, target, params)


def by_path(tree: Any, *patterns: str) -> dict[str, Any]:
    """Return `{"params/head/kernel": leaf, ...}`, for all leaves or those that `select` picks."""
    leaves: dict[str, Any] = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        name = _name(path)
        # The key "a/b" and the key "b" under "a" spell one path.
        while name in leaves:
            name += "'"
        leaves[name] = leaf
    if not patterns:
        return leaves
    chosen = jax.tree.leaves(select(tree, *patterns))
    return {name: leaf for (name, leaf), keep in zip(leaves.items(), chosen, strict=True) if keep}


def select(tree: Any, *patterns: str) -> Any:
    """Return a tree of bools, true where a leaf's path matches a pattern: a mask for optax.

    A pattern names consecutive parts of a path, with shell wildcards: `"kernel"`, `"encoder"`,
    `"hidden_*/bias"`. One that matches nothing is an error, since it is usually a typo.
    """
    names = list(by_path(tree))
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in names):
            raise ValueError(f"No path matches {pattern!r}. The paths are: {', '.join(names)}.")
    return jax.tree.map_with_path(
        lambda path, _: any(_matches(_name(path), pattern) for pattern in patterns), tree
    )


def table(tree: Any) -> str:
    """Return a text table of each leaf's path, shape, dtype, size and L2 norm, with totals."""
    leaves = {name: np.asarray(leaf) for name, leaf in by_path(tree).items()}
    norms = [np.linalg.norm(leaf.astype(np.float64)) for leaf in leaves.values()]
    rows = [("path", "shape", "dtype", "size", "norm")]
    for (name, leaf), norm in zip(leaves.items(), norms, strict=True):
        rows.append((name, str(leaf.shape), leaf.dtype.name, f"{leaf.size:,}", f"{norm:.4g}"))
    size = sum(leaf.size for leaf in leaves.values())
    rows.append(("total", "", "", f"{size:,}", f"{np.linalg.norm(norms):.4g}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<>>", widths, strict=True))
    return "\n".join(line.format(*row) for row in rows)


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(f"/{name}/", f"*/{pattern.strip('/')}/*")
