"""Watching one run as it trains: its progress, and a user's callback."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from jrl.core import meters
from jrl.core.arity import takes

Callback = Callable[..., Any]
"""`callback(labels, point)`, or `callback(labels, point, run)` to have the policy too."""

# A run shows nothing until it has worked for this long.
QUIET_SECONDS = 5.0
# A call that takes longer may have been compiling, which does not make a run long.
_LONGEST_CALL = 0.5


class Listener(NamedTuple):
    """A checked callback."""

    callback: Callback
    wants_run: bool

    @classmethod
    def of(cls, callback: Any) -> Self | None:
        if callback is None:
            return None
        if not (takes(callback, 2) or takes(callback, 3)):
            raise ValueError(
                "callback must be a function of (labels, point) or of (labels, point, run), not "
                f"{callback!r}."
            )
        return cls(callback, not takes(callback, 2))

    def hear(self, labels: dict[str, Any], point: dict[str, Any], run: Any) -> None:
        """`run()` makes the policy, and is called only if that is wanted."""
        self.callback(labels, point, *([run()] if self.wants_run else []))


class Progress:
    """A bar on a screen, or a line for each evaluation in a file, once the run has proved long."""

    def __init__(self, title: str, total: int, shown: bool) -> None:
        self._title, self._total, self._shown = title, total, shown
        self._began = self._last = time.monotonic()
        self._worked, self._done = 0.0, 0
        self._bar: Any = None

    def update(self, done: int) -> None:
        """Note that a call has ended, with that many transitions done in all."""
        now, self._done = time.monotonic(), done
        self._worked, self._last = self._worked + min(now - self._last, _LONGEST_CALL), now
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._is_due and meters.on_screen():
            self._bar = meters.bar(self._title, done, self._total)

    def show(self, point: dict[str, Any]) -> None:
        """Show an evaluation."""
        if self._bar is not None:
            name = "eval_return" if "eval_return" in point else meters.scores_in(point)[0]
            text = "diverged" if point["diverged"] else f"{name} {point[name]:.4g}"
            self._bar.set_postfix_str(text, refresh=False)
        elif self._is_due:
            scores = [f"{name} {point[name]:.4g}" for name in meters.scores_in(point)]
            text = ", ".join(scores + ["diverged"] * point["diverged"])
            counts = self._done, self._total, self._began
            meters.line(self._title, *counts, f"at step {point['step']:,}: {text}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def _is_due(self) -> bool:
        return self._shown and self._worked >= QUIET_SECONDS
