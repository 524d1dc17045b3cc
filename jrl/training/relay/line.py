"""A compiled loop's own line to the envs in a worker.

A call from the host passes every array of a run in and out, and wakes two threads, which can take
longer than an update. On a CPU the loop therefore stays in XLA, and fetches each outcome itself.
Whenever one does not come, the loop ends with its request unanswered, and the host takes over.

Envs in this process must step on the caller's thread, so no outcome of theirs ever comes. They get
the same loop all the same, since XLA rounds a step outside one differently.
"""

import contextlib
import ctypes
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.hosted.terms import Outcome
from jrl.training.course import MOMENT_SECONDS
from jrl.training.relay.calling import register

_TARGET = "jrl_env_step"
# The line's number, and whether the loop may pause before the step.
_Header = ctypes.c_int32 * 2

_open: dict[int, "Line"] = {}
_numbers, _registering = itertools.count(1), threading.Lock()

Phase = tuple[Callable[[Any], Any], Callable[[Any, Outcome], Any]]
"""`is_due(value)`, and `take(value, outcome)`, which gives the next value."""


class Line:
    """The steps of a pool, for `fetching`.

    Attributes:
        number: What the loop calls it by. That is 0 unless the pool is in a worker.
        late: The outcome of the loop's last request, if that came after the loop had ended.
    """

    def __init__(self, pool: Any) -> None:
        self._pool, self._until, self._is_waiting = pool, 0.0, False
        self._error: BaseException | None = None
        self.late: Outcome | None = None
        board = getattr(pool, "board", ())
        self._asked, self._answered = _places(board[:2]), _places(board[2:])
        self._number = next(_numbers) if board else 0
        self.number = jax.device_put(np.int32(self._number))

    @contextlib.contextmanager
    def open(self, until: float) -> Iterator[None]:
        """Serve a loop that ends within the block, and let it pause from the time `until` on."""
        self._until, self._error, _open[self._number] = until, None, self
        try:
            yield
        finally:
            _open.pop(self._number, None)
        if self._error:
            raise self._error
        if self._is_waiting:
            self._is_waiting = False
            self.late = self._pool.outcome()

    def step(self, inputs: list[int], outputs: list[int], may_pause: bool) -> bool:
        """Step the envs, from and to the arrays at those addresses. Return whether that is done."""
        if may_pause and time.monotonic() >= self._until:
            return False
        worker = self._pool.worker
        try:
            for (address, size), source in zip(self._asked, inputs, strict=True):
                ctypes.memmove(address, source, size)
            worker.send(self._pool.number)
            # XLA has few threads, so a slow or stuck env is awaited on the host's.
            self._is_waiting = not worker.has_replied(MOMENT_SECONDS)
            if self._is_waiting:
                return False
            worker.receive()
            for (address, size), target in zip(self._answered, outputs, strict=True):
                ctypes.memmove(target, address, size)
        except BaseException as error:
            self._error = error
            return False
        return True


def line_to(pool: Any) -> Line | None:
    """Return a line to the pool, unless XLA cannot call Python."""
    with _registering:
        return Line(pool) if _is_registered() else None


def fetching(
    line: Array, phases: list[Phase], asking: Callable[[Any], Any], value: Any, outcome: Outcome
) -> Any:
    """Return `value` once it has taken in `outcome`, and all that the line then gives.

    Args:
        phases: The kinds of step, of which one is always due.
        asking: Gives a value's `Request`, whether that step is wanted, and whether the loop may
            pause before it.
    """
    leaves, structure = jax.tree.flatten(outcome)
    like = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (np.False_, *leaves)]
    # A declared side effect would make every call of the program slow. XLA can neither drop nor
    # hoist this one, since the loop's condition comes from it, and its own from the loop.
    fetch = jax.ffi.ffi_call(_TARGET, like)

    def turn(take: Any, now: Any) -> Any:
        value = take(*now[1:])
        (_, (actions,), calls), wanted, may_pause = asking(value)
        header = jnp.array([line, may_pause], jnp.int32)
        # More calls than one are an error, which the host reports.
        came, *leaves = jax.lax.cond(
            (line > 0) & wanted & (calls.max() <= 1),
            lambda: list(fetch(header, *jax.tree.leaves(actions), calls > 0)),
            lambda: [jnp.zeros(x.shape, x.dtype) for x in like],
        )
        return came, value, jax.tree.unflatten(structure, leaves)

    def goes_on(is_due: Any, now: Any) -> Any:
        return now[0] & is_due(now[1])

    # A loop for each, since a `cond` would copy the replay buffer.
    def each_phase(now: Any) -> Any:
        for is_due, take in phases:
            now = jax.lax.while_loop(partial(goes_on, is_due), partial(turn, take), now)
        return now

    first = True, value, outcome
    if len(phases) == 1:
        return each_phase(first)[1]
    return jax.lax.while_loop(lambda now: now[0], each_phase, first)[1]


@cache
def _is_registered() -> bool:
    return register(_TARGET, _step)


def _step(inputs: list[int], outputs: list[int]) -> None:
    number, may_pause = _Header.from_address(inputs[0])
    line = _open.get(number)
    came = line is not None and line.step(inputs[1:], outputs[1:], bool(may_pause))
    ctypes.c_bool.from_address(outputs[0]).value = came


def _places(arrays: Any) -> list[tuple[int, int]]:
    return [(x.ctypes.data, x.nbytes) for x in jax.tree.leaves(arrays)]
