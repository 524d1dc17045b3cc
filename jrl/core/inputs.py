"""Turn input as people type it into clean values, or say what is wrong with it."""

import difflib
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jrl.core.numerals import Doubtful, plain_numeral
from jrl.core.other_names import other_name


def match_name(name: Any, known: Iterable[str], kind: str) -> str:
    """Return the member of `known` that is `name` in any letter case, or suggest the nearest."""
    by_lower = {option.lower(): option for option in known}
    if isinstance(name, str) and name.strip().lower() in by_lower:
        return by_lower[name.strip().lower()]
    raise unknown_name(name, by_lower.values(), kind)


def unknown_name(name: Any, known: Iterable[str], kind: str) -> ValueError:
    """Return the error for a `name` that is not in `known`."""
    by_lower = {option.lower(): option for option in known}
    typed = str(name).lower()
    if ours := other_name(typed, by_lower):
        return ValueError(f"Unknown {kind} {name!r}. {ours}")
    swapped = [option for option in by_lower if sorted(option) == sorted(typed)]
    nearest = swapped or difflib.get_close_matches(typed, by_lower, n=1)
    if nearest and len(by_lower) > 4:
        return ValueError(f"Unknown {kind} {name!r}. Did you mean {by_lower[nearest[0]]!r}?")
    return ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(by_lower.values())}.")


def as_float(value: Any, name: str) -> Any:
    """Return a Python float, or float32 values for an array or a tracer."""
    if isinstance(value, jax.core.Tracer):
        return jnp.asarray(value, jnp.float32)
    if isinstance(value, np.ndarray | jax.Array) and value.ndim > 0:
        return np.asarray(value, np.float32)
    number = plain_numeral(value, name, whole=False) if isinstance(value, str) else value
    try:
        if not isinstance(value, bool):
            return float(number)
    except (TypeError, ValueError):
        pass
    falls = isinstance(value, str) and value.lower().startswith("lin_")
    advice = " For a linear fall to 0, set linear_lr_decay or linear_clip_decay too." * falls
    raise ValueError(f"{name} must be a number, not {value!r}.{advice}")


def as_int(value: Any, name: str, minimum: int | None = None, limit: int | None = None) -> int:
    """Return the whole number that `value` spells: 3, `np.int64(3)`, 2e5, "2e5" or "200k"."""
    if isinstance(value, jax.core.Tracer):
        raise ValueError(f"{name} sets a shape or a loop's length, so it cannot be traced.")
    if isinstance(value, str | Doubtful):
        plain_numeral(getattr(value, "text", str(value)), name, whole=True)
    exact = isinstance(value, int | np.integer) and not isinstance(value, bool)
    number = value if exact else as_float(value, name)
    if not exact and (np.ndim(number) > 0 or not math.isfinite(number) or number != int(number)):
        raise ValueError(f"{name} must be a whole number, not {value!r}.")
    if minimum is not None and number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {int(number)}.")
    if limit is not None and number > limit:
        raise ValueError(f"{name} is {int(number):,}, but the limit is {limit:,}.")
    return int(number)


def as_bool(value: Any, name: str) -> bool:
    """Return the flag that `value` spells: True, `np.True_`, 1 or "true"."""
    spelling = str(value).strip().lower()
    if spelling not in ("true", "false", "1", "0"):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return spelling in ("true", "1")


def as_switch(value: Any, name: str) -> bool:
    """Return the truth of `value`, but read text as `as_bool` does: "false" is false."""
    return as_bool(value, name) if isinstance(value, str) else bool(value)


def as_key(key: Any) -> Array:
    """Return one typed PRNG key, from `jax.random.key` or the older `jax.random.PRNGKey`."""
    if is_key(key):
        typed = key
    elif getattr(key, "dtype", None) == np.uint32 and key.ndim > 0:
        typed = jax.random.wrap_key_data(key)
    else:
        raise ValueError(f"key must be a PRNG key such as jax.random.key(0), not {key!r}.")
    if typed.ndim > 0:
        raise ValueError(f"key must be one key, not {typed.size}. Use jax.vmap for many.")
    return typed


def as_path(path: Any) -> Path:
    """Return an absolute path, with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ValueError(f"A path must be a name or a Path, not {path!r}.")
    # Unlike `Path.expanduser`, this leaves a name such as "~draft" alone.
    return Path(os.path.expanduser(path)).resolve()


def is_many(value: Any) -> bool:
    """Whether `value` lists things, as a text or a single number does not."""
    return np.iterable(value) and not isinstance(value, str)


def is_key(leaf: Any) -> bool:
    """Whether `leaf` holds typed PRNG keys, which NumPy cannot."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_shape(value: Any, shape: tuple[int, ...], dtype: DTypeLike, name: str) -> Array:
    """Return `value` as an array of `shape`. It may differ only by axes of length one."""
    array = jnp.asarray(value)
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"{name} has shape {array.shape}, but {shape} is expected.")
    return array.reshape(shape).astype(dtype)


def strong_types(tree: Any) -> Any:
    """Give every leaf a definite dtype, since a weak one and a strong one compile apart."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return leaf.astype(leaf.dtype) if jax.typeof(leaf).weak_type else leaf
        return np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.result_type(leaf)))

    return jax.tree.map(convert, tree)
