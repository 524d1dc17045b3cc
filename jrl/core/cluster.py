"""Sharing a sweep among the processes of `jax.distributed`."""

import itertools
import json
import time
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

T = TypeVar("T")

_meetings = itertools.count()


def share(lists: list[list[T]]) -> list[list[T]]:
    """Return this process's jobs from each list. They are dealt out as from one long one."""
    count, before = jax.process_count(), itertools.accumulate(map(len, lists), initial=0)
    return [jobs[(jax.process_index() - next(before)) % count :: count] for jobs in lists]


def gather(value: Any) -> list[Any]:
    """Return the JSON-like `value` of every process, once all have called this."""
    if jax.process_count() == 1:
        return [value]
    _wait_for_all()
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = multihost_utils.process_allgather(np.int32(len(data))).max()
    padded = np.pad(data, (0, length - len(data)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def meet() -> None:
    """Wait until every process is here."""
    gather(None)


def _wait_for_all() -> None:
    """Wait with no time limit, which a collective has. JAX ends the job if a process dies."""
    # JAX has no public way to its coordinator's store.
    client: Any = global_state.client
    folder = f"jrl/meeting-{next(_meetings)}"
    client.key_value_set(f"{folder}/{jax.process_index()}", "here")
    pause = 0.01
    while len(client.key_value_dir_get(folder)) < jax.process_count():
        time.sleep(pause := min(1.5 * pause, 1))
