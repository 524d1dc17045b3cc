"""Showing how far a sweep is: a bar on a screen, and plain lines in a log file."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jrl.core import meters
from jrl.experiments.planning.outline import Outline, RunId
from jrl.experiments.reporting import failures

Points = dict[RunId, dict[str, Any]]


class Meter:
    """Counts transitions, and shows nothing."""

    def __init__(self, title: str, runs: int, done: int, total: int) -> None:
        self.title, self.done, self.total = title, done, total

    def begin(self) -> None:
        """Note that compiling has ended."""

    def update(self, transitions: int, title: str, outline: Outline, points: Points) -> None:
        """Take in a moment's work of one sweep, and the evaluations that it ended with."""
        self.done += transitions

    def skip(self, transitions: int) -> None:
        """Count work that need not be done."""
        self.done += transitions

    def close(self) -> None:
        """Leave the last state on show."""


class Bar(Meter):
    def __init__(self, title: str, runs: int, done: int, total: int) -> None:
        super().__init__(title, runs, done, total)
        self._bar = meters.bar(title, done, total)

    def begin(self) -> None:
        self._bar.unpause()

    def update(self, transitions: int, title: str, outline: Outline, points: Points) -> None:
        self.skip(transitions)

    def skip(self, transitions: int) -> None:
        super().skip(transitions)
        self._bar.update(transitions)

    def close(self) -> None:
        self._bar.close()


class Lines(Meter):
    def __init__(self, title: str, runs: int, done: int, total: int) -> None:
        super().__init__(title, runs, done, total)
        self._began = time.monotonic()
        self._worst: dict[tuple[str, str], float] = {}
        self._print(title, f"{runs:,} run" + "s" * (runs != 1))

    def update(self, transitions: int, title: str, outline: Outline, points: Points) -> None:
        super().update(transitions, title, outline, points)
        if points:
            run, first = next(iter(points.items()))
            who = outline.name(run) if len(points) == 1 else f"mean of {len(points):,} runs"
            names = meters.scores_in(first)
            means = [f"{name} {self._mean(title, name, points):.4g}" for name in names]
            if diverged := sum(point["diverged"] for point in points.values()):
                means.append(f"{diverged:,} diverged")
            self._print(title, f"{who} at step {first['step']:,}: {', '.join(means)}")

    def _mean(self, title: str, name: str, points: Points) -> float:
        """A run that diverged counts as the worst that the sweep has shown so far."""
        sound = [point[name] for point in points.values() if not point["diverged"]]
        worst = failures.worst([sound, self._worst.get((title, name), np.nan)], 1)
        self._worst[title, name] = worst
        return float(np.mean(sound + [worst] * (len(points) - len(sound))))

    def _print(self, title: str, text: str) -> None:
        meters.line(title, self.done, self.total, self._began, text)


@contextlib.contextmanager
def meter(title: str, runs: int, done: int, total: int, shown: bool) -> Iterator[Meter]:
    """Yield the meter that suits where standard error goes."""
    kind = Meter if not shown else Bar if meters.on_screen() else Lines
    with contextlib.closing(kind(title, runs, done, total)) as chosen:
        yield chosen


def planning(items: Iterable[Any], count: int) -> Iterable[Any]:
    """Yield a grid's variants, with a line now and then if they take more than a moment."""
    due = time.monotonic() + 2
    for done, item in enumerate(items):
        if time.monotonic() > due:
            print(f"Checking the grid: {done:,} of {count:,} variants", file=sys.stderr, flush=True)
            due += 10
        yield item
