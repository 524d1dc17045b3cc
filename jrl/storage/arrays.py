"""A run's changing parts as NumPy arrays by key path, and back."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jrl.core.inputs import is_key
from jrl.tree import by_path

Arrays = dict[str, np.ndarray]


def to_arrays(parts: dict[str, Any]) -> Arrays:
    """Return the leaves of `parts`. A `"replay"` among them is stored by its contents."""
    if parts.get("replay") is not None:
        parts = parts | {"replay": _contents(parts["replay"])}
    leaves = by_path(jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, parts))
    # Orbax cannot save an empty array, and a template's shape says all there is to say of one.
    return {path: np.asarray(leaf) for path, leaf in leaves.items() if np.size(leaf)}


def from_arrays(template: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Undo `to_arrays`, given the parts' shapes and dtypes. Replay is None if none was stored."""
    replay = template.get("replay") if "replay/cursor" in arrays else None
    stored = template | {"replay": replay and jax.eval_shape(_contents, replay)}
    wanted = by_path(stored)
    for path in arrays.keys() - wanted.keys():
        if path.partition("/")[0] in template:
            raise ValueError(f"The checkpoint holds {path}, which these settings do not have.")
    leaves = [_checked(path, leaf, arrays) for path, leaf in wanted.items()]
    parts = jax.tree.unflatten(jax.tree.structure(stored), leaves)
    return parts | {"replay": replay and _with_contents(_hollow(replay), parts["replay"])}


def _checked(path: str, like: Any, arrays: Arrays) -> Any:
    if is_key(like):
        data = _checked(path, jax.eval_shape(jax.random.key_data, like), arrays)
        return jax.random.wrap_key_data(data, dtype=like.dtype)
    wanted = f"{np.dtype(like.dtype)}{list(like.shape)}"
    if 0 in like.shape:
        return np.zeros(like.shape, like.dtype)
    if path not in arrays:
        raise ValueError(f"The checkpoint has no {path}, but these settings need it as {wanted}.")
    found = f"{arrays[path].dtype}{list(arrays[path].shape)}"
    if found != wanted:
        only_width = found.replace("64[", "32[") == wanted.replace("64[", "32[")
        raise ValueError(
            f"The checkpoint holds {path} as {found}, but these settings need {wanted}."
            + " Set jax_enable_x64 as it was for the saved run." * only_width
        )
    return arrays[path]


def _hollow(template: Any) -> Any:
    """Return zeros that take no memory."""
    return jax.tree.map(lambda x: np.broadcast_to(np.zeros((), x.dtype), x.shape), template)


def _for_stacked_runs(method: Callable[..., Any]) -> Callable[..., Any]:
    def apply(replay: Any, *args: Any) -> Any:
        return (jax.vmap(apply) if replay.cursor.ndim else method)(replay, *args)

    return jax.jit(apply)


_contents = _for_stacked_runs(lambda replay: replay.contents())
_with_contents = _for_stacked_runs(lambda replay, contents: replay.with_contents(contents))
