"""Sharing a sweep among the processes of `jax.distributed`. Runs never talk to one another."""

import json
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")


def share(jobs: list[T]) -> list[T]:
    """Return the jobs of this process."""
    return jobs[jax.process_index() :: jax.process_count()]


def gather(value: Any) -> list[Any]:
    """Return the JSON-like `value` of every process, once all have called this."""
    if jax.process_count() == 1:
        return [value]
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = multihost_utils.process_allgather(np.int32(len(data))).max()
    padded = np.pad(data, (0, length - len(data)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def meet() -> None:
    """Wait until every process is here."""
    gather(None)
