"""Train many runs on many lanes, while the main thread shows progress and hears signals."""

import collections
import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from jrl.core import signals
from jrl.core.memory import free_bytes, tree_bytes
from jrl.envs.env import is_on_host
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.running import placement
from jrl.experiments.running.batch import Batch, inputs_of
from jrl.experiments.running.host_batch import HostBatch, HostProgram
from jrl.experiments.running.placement import Lane
from jrl.experiments.running.program import Program
from jrl.experiments.stores.store import Store, length

# Finished runs keep their replay buffers only if all of them fit in this many bytes.
REPLAY_BUDGET = 500_000_000
# A lane checkpoints this often, unless that would take more than this share of its time.
CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.03
# A guess at a run's peak use over the size of its arrays, for before it is compiled.
HEADROOM = 2
# The copies of a run's arrays that the host holds while it writes and checks a checkpoint.
HOST_COPIES = 4
# The share of a device's free memory that a compiled wave may take. The rest is for fragments.
USABLE = 0.9

Report = Callable[[int, dict[RunId, dict[str, Any]]], None]
"""`report(transitions, points)`, for a moment's work of one batch."""


class Runner:
    """Trains runs that share one compiled program."""

    def __init__(self, runs: list[RunId], design: Design, store: Store) -> None:
        self.runs, self.design, self.store = runs, design, store
        self.example, self.plan = design.jobs(runs[:1]), design.plan(runs[0][0])
        self.shapes = store.shapes(self.example[0])
        everyone = design.outline.size * len(design.outline.seeds)
        self.keep_replay = everyone * tree_bytes(self.shapes.replay) <= REPLAY_BUDGET
        self._waiting: collections.deque[list[RunId]] = collections.deque()
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stop = threading.Event()

    def compile(self) -> list[tuple[Lane, Program | None]]:
        """Return the lanes and their programs, as wide as the compiler's count of memory allows.

        A host env has no whole program.
        """
        collector, loop_bytes = self.shapes.collector, tree_bytes(self.shapes)
        # A round's transitions, each with two observations, are held beside the loop.
        steps = self.plan.round_size // self.example[0].algo.num_envs
        rollout = steps * tree_bytes((collector.obs, collector.obs, collector.carry))
        run_bytes = HEADROOM * (loop_bytes + rollout)
        host_bytes = loop_bytes * (HOST_COPIES if self.store.durable else 1)
        if is_on_host(self.example[0].env):
            return [(lane, None) for lane in placement.lanes(len(self.runs), run_bytes, alone=True)]
        while True:
            lanes = placement.lanes(len(self.runs), run_bytes, host_bytes)
            inputs = {lane: inputs_of(self.example, lane, self.store) for lane in lanes}
            programs = Program.compile(inputs, self.design.episodes, self.design.weights)
            device, width = lanes[0]
            needed = programs[lanes[0]].peak_bytes() / USABLE if width else 0
            if not width or width == 1 or needed <= free_bytes(device):
                return [(lane, programs[lane]) for lane in lanes]
            run_bytes = max(int(needed / width), run_bytes) + 1

    def run(self, lanes: list[tuple[Lane, Program | None]], report: Report) -> None:
        """Finish every run. If anything interrupts that, the store gets what was learned."""

        def reach(run: RunId) -> tuple[int, int]:
            return self.store.get(run).steps, length(self.store.get(run).history)

        runs = sorted(self.runs, key=reach, reverse=True) if self.store.progress else self.runs
        for _, group in itertools.groupby(runs, reach):
            while together := list(itertools.islice(group, lanes[0][0].width or 1)):
                self._waiting.append(together)
        with signals.held_back() as check:
            workers = ThreadPoolExecutor(len(lanes))
            try:
                pending = {workers.submit(self._work, *lane) for lane in lanes}
                while pending:
                    done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    for _ in range(self._done.qsize()):
                        check()
                        report(*self._done.get())
                    check()
            finally:
                self._stop.set()
                workers.shutdown()
                self.store.flush()

    def _work(self, lane: Lane, program: Program | None) -> None:
        if program is not None:
            return self._take_turns(Batch, lane, program)
        with contextlib.closing((hosted := HostProgram()).worker), jax.default_device(lane.device):
            return self._take_turns(HostBatch, lane, hosted)

    def _take_turns(self, kind: type[Batch], lane: Lane, program: Any) -> None:
        due = time.monotonic() + CHECKPOINT_SECONDS
        while not self._stop.is_set():
            try:
                runs = self._waiting.popleft()
            except IndexError:
                return
            # No name holds the batch, so that its memory is free before the next is made.
            due = self._finish(kind(runs, lane, program, self.design, self.store), due)

    def _finish(self, batch: Batch, due: float) -> float:
        with contextlib.closing(batch):
            try:
                return self._train(batch, due)
            except Exception:
                if batch.survives_errors and batch.rounds:
                    batch.keep(self.store)
                raise

    def _train(self, batch: Batch, due: float) -> float:
        """Train until the end or a stop, with a checkpoint when `due`. Return when the next is."""
        while True:
            transitions, points = batch.advance()
            step, pairs = (
                {"step": batch.rounds * self.plan.round_size},
                zip(batch.jobs, points, strict=False),
            )
            self._done.put((transitions, {job.id: step | point for job, point in pairs}))
            leaving, began = batch.finished or self._stop.is_set(), time.monotonic()
            saving = self.store.durable and began >= due
            if leaving or saving:
                batch.keep(self.store, self.keep_replay or not batch.finished)
            if saving:
                self.store.flush()
                cost = time.monotonic() - began
                due = began + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if leaving:
                return due
