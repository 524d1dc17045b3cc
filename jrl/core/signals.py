"""Ctrl-C and SIGTERM. This imports nothing heavy, so that the command can listen from its start."""

import contextlib
import contextvars
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn


class Stopped(BaseException):
    """A signal that was held back, and is due once the work so far is safe."""

    def __init__(self, number: int) -> None:
        self.number = number

    def deliver(self) -> NoReturn:
        """Let the signal do what it would have done."""
        signal.raise_signal(self.number)
        # The first process of a container is not ended by a signal that it has no handler for.
        raise SystemExit(128 + self.number)


def quit_at_once(number: int, frame: Any) -> None:
    """End the `jrl` command. An exception could be swallowed by an import or a finalizer."""
    os.write(2, b"jrl: interrupted\n")
    with contextlib.suppress(OSError, RuntimeError):
        sys.stdout.flush()
    os._exit(128 + number)


class _Hold:
    """The signals that have come, and whether the next may raise `Stopped` at once."""

    def __init__(self) -> None:
        self.received, self.is_open = list[int](), False

    def check(self) -> None:
        if self.received:
            raise Stopped(self.received[0]) from None


_hold: contextvars.ContextVar[_Hold] = contextvars.ContextVar("hold")


@contextlib.contextmanager
def held_back() -> Iterator[Callable[[], None]]:
    """Hold back Ctrl-C and SIGTERM, and yield a function that raises `Stopped` once one has come.

    A second Ctrl-C is not held back, and neither is a signal that the user has a handler for.
    """
    hold, handlers = _Hold(), _fatal_handlers()

    def note(number: int, frame: Any) -> None:
        hold.received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, handlers[number])
        if hold.is_open:
            hold.check()

    token = _hold.set(hold)
    for number in handlers:
        signal.signal(number, note)
    try:
        yield hold.check
    finally:
        _install(handlers)
        _hold.reset(token)
    hold.check()


def pending() -> int:
    """Return the first signal that is being held back, or 0."""
    return next(iter((_hold.get(None) or _Hold()).received), 0)


@contextlib.contextmanager
def delivered_after() -> Iterator[None]:
    """Let a signal that was held back take effect, once all within this has been left in order."""
    try:
        yield
        return
    except Stopped as stop:
        stopped = stop
    stopped.deliver()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Within this, a signal that is held back raises `Stopped`. For code that may never return."""
    hold = _hold.get(None) or _Hold()
    try:
        hold.is_open = True
        hold.check()
        yield
    finally:
        hold.is_open = False


def reclaim() -> None:
    """Undo the handler by which `jax.distributed` makes a process ignore SIGTERM."""
    # Python has not seen that handler, so it still reports the one before.
    _install(_fatal_handlers())


def _fatal_handlers() -> dict[int, Any]:
    """Return the present handlers that end the work, if this thread may change them."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    present: dict[int, Any] = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)}
    fatal = signal.SIG_DFL, signal.default_int_handler, quit_at_once
    return {number: handler for number, handler in present.items() if handler in fatal}


def _install(handlers: dict[int, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)
