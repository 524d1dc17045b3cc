"""Train many jobs on many lanes, while the main thread shows progress and hears Ctrl-C."""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from jrl.experiments import placement
from jrl.experiments.batch import Batch, inputs_of
from jrl.experiments.design import Design, Job
from jrl.experiments.placement import Lane
from jrl.experiments.program import Program
from jrl.experiments.store import Store, loop_shapes

# Finished runs keep their replay buffers only if all of them fit in this many bytes.
REPLAY_BUDGET = 500_000_000
# A lane checkpoints this often, unless that would take more than this share of its time.
CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.03

Report = Callable[[int, list[tuple[Job, dict[str, Any]]]], None]
"""`report(transitions, evaluations)`, for the work done since the last call."""


class Runner:
    """Trains jobs that share one compiled program."""

    def __init__(self, jobs: list[Job], design: Design, store: Store) -> None:
        self.jobs, self.design, self.store = jobs, design, store
        self.plan, loop = design.plans[jobs[0].id[0]], loop_shapes(jobs[0])
        # A round's transitions, each with two observations, are held beside the loop.
        steps = self.plan.round_size // jobs[0].algo.num_envs
        rollout = steps * placement.tree_bytes((loop.collector.obs,) * 2 + (loop.collector.carry,))
        self.lanes = placement.lanes(len(jobs), placement.tree_bytes(loop) + rollout)
        runs = len(design.points) * len(design.outline.seeds)
        self.keep_replay = runs * placement.tree_bytes(loop.replay) <= REPLAY_BUDGET
        self._waiting: queue.SimpleQueue[list[Job]] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stop = threading.Event()

    def run(self, report: Report) -> None:
        """Finish every job. If anything interrupts that, the store gets what was learned."""
        width, steps = self.lanes[0].width or 1, self.store.steps
        for _, group in itertools.groupby(sorted(self.jobs, key=steps, reverse=True), steps):
            while jobs := list(itertools.islice(group, width)):
                self._waiting.put(jobs)
        inputs = {lane: inputs_of(self.jobs[:1], lane) for lane in self.lanes}
        programs = Program.compile(inputs, self.design.episodes)
        workers = ThreadPoolExecutor(len(self.lanes))
        try:
            pending = {workers.submit(self._work, lane, programs[lane]) for lane in self.lanes}
            while pending:
                done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                for _ in range(self._done.qsize()):
                    report(*self._done.get())
        finally:
            self._stop.set()
            workers.shutdown()
            self.store.flush()

    def _work(self, lane: Lane, program: Program) -> None:
        due = time.monotonic() + CHECKPOINT_SECONDS
        while not self._stop.is_set():
            try:
                jobs = self._waiting.get_nowait()
            except queue.Empty:
                return
            batch = Batch(jobs, lane, program, self.plan, self.design.outline.steps, self.store)
            while True:
                transitions, points = batch.advance()
                step = {"step": batch.rounds * self.plan.round_size}
                self._done.put(
                    (transitions, [(job, step | x) for job, x in zip(jobs, points, strict=False)])
                )
                leaving, began = batch.finished or self._stop.is_set(), time.monotonic()
                saving = self.store.durable and began >= due
                if leaving or saving:
                    batch.keep(self.store, self.keep_replay or not batch.finished)
                if saving:
                    self.store.flush()
                    cost = time.monotonic() - began
                    due = began + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
                if leaving:
                    break
