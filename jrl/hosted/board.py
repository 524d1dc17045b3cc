"""One step's arrays, in memory that two processes share."""

import mmap
import os
import tempfile
from typing import IO, Any, NamedTuple

import numpy as np

from jrl.hosted.terms import Order, Outcome
from jrl.hosted.values import each_leaf, leaves

_ALIGNMENT = 64


class Board(NamedTuple):
    """The arguments of `Pool.step`. Every array is `[envs, ...]`."""

    actions: Any
    active: np.ndarray
    outcome: Outcome


def nameless_file() -> IO[bytes]:
    """Return a file that is gone with its last process, however that ends."""
    if hasattr(os, "memfd_create"):  # Linux has it, but not in conda's Python.
        return open(os.memfd_create("jrl"), "r+b")
    return tempfile.TemporaryFile()


def board_in(descriptor: int, order: Order) -> Board:
    """Return the board of a pool, at the start of a file that grows to hold it.

    All pools of a worker use the same memory, since they take turns.
    """
    outcome = each_leaf(lambda x: np.broadcast_to(x, (order.envs, *x.shape)), order.like)
    like = order.actions, np.zeros(order.envs, bool), outcome
    ends = np.cumsum([-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in leaves(like)]).tolist()
    if os.fstat(descriptor).st_size < ends[-1]:
        os.ftruncate(descriptor, ends[-1])
    memory, starts = mmap.mmap(descriptor, ends[-1]), iter([0, *ends])
    *asked, outcome = each_leaf(lambda x: np.ndarray(x.shape, x.dtype, memory, next(starts)), like)
    return Board(asked[0], asked[1], Outcome(*outcome))
