"""Logged rows as they were given, with the names by which a message points into them."""

import dataclasses
import math
from typing import Any

import numpy as np

from jrl.core.memory import format_bytes, free_host_bytes

MAX_ROWS = 20_000_000
# Reading holds the arrays as given, as cleaned, and as laid out.
_COPIES = 3


@dataclasses.dataclass
class Log:
    """Arrays `[rows, ...]`, or dicts and tuples of them, by role: `"obs"`, `"action"` and so on.

    Attributes:
        columns: A table's headings, for the flat entries of a part such as `"obs['goal']"`.
        rows: The number by which a user knows each row, if that is not its index.
    """

    parts: dict[str, Any]
    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    rows: np.ndarray | None = None

    def row(self, index: int) -> str:
        return f"row {index if self.rows is None else self.rows[index]}"

    def refuse(self, name: str, values: np.ndarray, is_bad: np.ndarray, reason: str) -> None:
        """Raise for the first of `values` that `is_bad`, with its row and its column."""
        if not is_bad.any():
            return
        row, *entry = at = np.unravel_index(is_bad.argmax(), is_bad.shape)
        column = name + (str([int(i) for i in entry]) if entry else "")
        if name in self.columns:
            column = f"column {self.columns[name][is_bad[row].argmax()]!r}"
        value = values[at] if values.dtype.kind in "biuf" else repr(str(values[at]))
        others = int(is_bad.reshape(len(is_bad), -1).any(axis=1).sum()) - 1
        raise ValueError(
            f"In {self.row(int(row))}, {column} is {value!s}, {reason}."
            + f" {others:,} later rows have the same fault." * bool(others)
        )


def check_size(name: Any, rows: int, row_bytes: float = 0) -> None:
    """Refuse what is too large, before it is read."""
    if rows > MAX_ROWS:
        raise ValueError(f"{name} has {rows:,} rows, but the limit is {MAX_ROWS:,}.")
    if (needed := _COPIES * rows * row_bytes) > (free := free_host_bytes()):
        raise ValueError(
            f"Reading {name} takes about {format_bytes(needed)}, but {format_bytes(free)} are free."
        )


def bytes_of_row(arrays: Any) -> int:
    """Return what a row takes once it is clean, from anything with a `shape` and a `dtype`."""
    return sum(math.prod(x.shape[1:]) * min(x.dtype.itemsize, 4) for x in arrays)
