"""Keeping every lane busy, while the main thread compiles, shows progress and hears signals."""

import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from jrl.core import signals
from jrl.core.programs import with_present_settings
from jrl.experiments.running import placement
from jrl.experiments.running.placement import Lane
from jrl.experiments.running.runner import Report, Runner

# How long a stop waits for a Python env, which may be stuck.
GRACE_SECONDS = 2
# Lanes wait while this many reports with policies do, so that a slow callback fills no memory.
BACKLOG = 16


def train_all(work: Iterable[tuple[Runner, Report]], begun: Callable[[], None]) -> None:
    """Finish every runner. The next one gets a lane as soon as those before have none to give it.

    Reports are made on this thread. `begun` is called when the first program has been compiled.
    """
    work = iter(work)
    if (first := next(work, None)) is None:
        return
    # There is nothing to save yet, so signals need not wait.
    lanes = first[0].compile([], lambda: None)
    begun()
    with signals.held_back() as check:
        _Scheduler(check).run(first, lanes, work)


class _Scheduler:
    def __init__(self, check: Callable[[], None]) -> None:
        self._check, self._stop = check, threading.Event()
        self._threads = ThreadPoolExecutor(placement.threads())
        self._working: dict[Future[None], tuple[Runner, Lane]] = {}
        self._unsaved: list[Runner] = []
        self._reports: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._room = threading.Semaphore(BACKLOG)

    def run(self, first: Any, lanes: Any, rest: Iterable[tuple[Runner, Report]]) -> None:
        try:
            self._hand_out(first[0], first[1], lanes)
            for runner, report in rest:
                while not runner.can_join(self._busy):
                    self._attend(0.1)
                self._hand_out(runner, report, runner.compile(self._busy, self._attend))
            while self._working:
                self._attend(0.1)
        finally:
            self._stop.set()
            for future in wait(self._working, GRACE_SECONDS).not_done:
                self._working[future][0].abandon()
            self._threads.shutdown()
            for runner in self._unsaved:
                runner.store.flush()

    @property
    def _busy(self) -> list[Lane]:
        return [lane for _, lane in self._working.values()]

    def _hand_out(self, runner: Runner, report: Report, lanes: list[Any]) -> None:
        """Start each lane once it is free, and return when no batch of the runner is waiting."""

        def post(transitions: int, points: Any, policies: Any) -> None:
            while policies and not (self._stop.is_set() or self._room.acquire(timeout=0.1)):
                pass
            self._reports.put((report, transitions, points, policies))

        self._unsaved.append(runner)
        lanes = lanes[: len(runner.waiting)]
        while runner.waiting:
            if lanes and lanes[0][0].is_free(self._busy):
                lane, program = lanes.pop(0)
                work = with_present_settings(runner.work)
                future = self._threads.submit(work, lane, program, post, self._stop.is_set)
                self._working[future] = runner, lane
            else:
                self._attend(0.02)

    def _attend(self, patience: float = 0) -> None:
        """Pass on the lanes' reports and errors, and any signal. Save what has ended."""
        for future in wait(self._working, patience, FIRST_COMPLETED).done:
            runner, _ = self._working.pop(future)
            future.result()
            if not runner.waiting and all(x is not runner for x, _ in self._working.values()):
                runner.store.flush()
                self._unsaved.remove(runner)
        for _ in range(self._reports.qsize()):
            self._check()
            report, *news, policies = self._reports.get()
            report(*news, policies)
            if policies:
                self._room.release()
        self._check()
