"""How much memory there is, and how much arrays take."""

import math
from typing import Any

import jax
import psutil


def free_bytes(device: Any) -> int:
    """Return the memory that new arrays on `device` can take now."""
    stats = device.memory_stats() or {}
    if "bytes_limit" not in stats:
        return free_host_bytes()
    return stats["bytes_limit"] - stats["bytes_in_use"]


def free_host_bytes() -> int:
    """Return the memory that new NumPy arrays can take now."""
    return psutil.virtual_memory().available


def total_bytes(device: Any) -> int:
    """Return the memory that arrays on `device` could take if there were no others."""
    return (device.memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


def tree_bytes(tree: Any) -> int:
    """Return the size of a pytree of arrays, or of their shapes and dtypes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
