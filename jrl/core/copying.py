"""Copies of a user's objects."""

from typing import Any

import numpy as np


def snapshot(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy the containers and plain objects in `value`, so that later edits cannot reach them.

    `copy.deepcopy` would also copy what compares by identity, and recurses without end on a wrapper
    that forwards `__getattr__`.
    """
    copies, kind = {} if copies is None else copies, type(value)
    if id(value) in copies:
        return copies[id(value)]
    if kind in (list, tuple):
        return kind(snapshot(item, copies) for item in value)
    if kind is dict:
        return {key: snapshot(item, copies) for key, item in value.items()}
    if kind is np.ndarray:
        return value.copy()
    is_plain = kind.__new__ is object.__new__ and not getattr(kind, "__slots__", ())
    if not is_plain or not hasattr(value, "__dict__") or callable(value):
        return value
    copy = copies[id(value)] = object.__new__(kind)
    vars(copy).update(snapshot(vars(value), copies))
    return copy
