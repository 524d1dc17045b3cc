"""Checking a call here that is to run on another machine."""

import contextvars
from collections.abc import Callable
from typing import Any

_is_on = contextvars.ContextVar("rehearsal", default=False)


class _Checked(BaseException):
    pass


def rehearse(call: Callable[[], Any]) -> None:
    """Make `call`, but only as far as `end_here`."""
    token = _is_on.set(True)
    try:
        call()
    except _Checked:
        pass
    finally:
        _is_on.reset(token)


def is_on() -> bool:
    """Whether this machine's own limits do not count."""
    return _is_on.get()


def end_here() -> None:
    """Mark the place where all has been checked, and training begins."""
    if _is_on.get():
        raise _Checked
