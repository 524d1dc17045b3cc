"""Training the runs that share one compiled program."""

import collections
import contextlib
import itertools
import signal
import time
from collections.abc import Callable, Container
from typing import Any

import jax

from jrl.core import mesh as meshes
from jrl.core.memory import format_bytes, free_bytes, free_host_bytes, tree_bytes
from jrl.core.signals import Stopped
from jrl.envs.env import is_on_host
from jrl.experiments.bookkeeping.store import Store, length
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.running import placement
from jrl.experiments.running.batch import Batch, inputs_of
from jrl.experiments.running.host_batch import HostBatch, HostProgram
from jrl.experiments.running.placement import Lane
from jrl.experiments.running.program import Program
from jrl.regimes import Collector
from jrl.training import Run

# What finished runs may hold in memory, unasked. Beyond it, only a directory keeps their replay.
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

Policies = dict[RunId, Callable[[], Run]]
Report = Callable[[int, dict[RunId, dict[str, Any]], Policies], None]
"""`report(transitions, points, policies)`, for a moment's work of one batch."""


class Runner:
    """Hands out its runs to lanes, each of which calls `work` on a thread of its own.

    Args:
        until: The number of evaluations after which runs pause, if not all.
        like: Make waves as for this many runs, so that fewer need no compilation of their own.
        sweeps: The number of sweeps that share the budget for replay.
        keep_replay: Whether finished runs keep their replay, if the user has said so.
        shared_at: The evaluations, counted from 1, whose reports have the policies.
    """

    def __init__(
        self,
        runs: list[RunId],
        design: Design,
        store: Store,
        until: int | None = None,
        like: int = 0,
        sweeps: int = 1,
        keep_replay: bool | None = None,
        shared_at: Container[int] = (),
    ) -> None:
        self.design, self.store, self.until, self._shared_at = design, store, until, shared_at
        self.example, self.plan = design.jobs(runs[:1]), design.plan(runs[0][0])
        self._runs, self._count = runs, max(len(runs), like)
        self.waiting: collections.deque[list[RunId]] = collections.deque()
        self._workers: list[Any] = []
        shapes = store.shapes(self.example[0])
        self._loop_bytes = tree_bytes(shapes)
        share = REPLAY_BUDGET / (sweeps * design.outline.size * len(design.outline.seeds))
        store.follows = design.spans_hosts and jax.process_index() > 0
        store.forgets |= store.durable and self._loop_bytes > share
        self._keeps_replay = self._settle_replay(keep_replay, tree_bytes(shapes.replay), share)
        rollout = _rollout_bytes(shapes.collector, self.plan.round_size)
        self._run_bytes = HEADROOM * (self._loop_bytes + rollout)

    def can_join(self, busy: list[Lane]) -> bool:
        """Whether it is worth beginning while other runs hold the `busy` lanes."""
        devices = jax.local_devices()
        if self.design.meshes:
            return len(busy) < len(self.design.meshes)
        if is_on_host(self.example[0].env) or not placement.vmaps(devices[0]):
            has_room = self._run_bytes <= min(map(free_bytes, devices))
            return not busy or (has_room and Lane(devices[0], None).is_free(busy))
        return not busy or self._count <= len(placement.idle(busy))

    def compile(
        self, busy: list[Lane], meanwhile: Callable[[], None]
    ) -> list[tuple[Lane, Program | None]]:
        """Return the lanes and their programs, and queue the runs in batches for them."""

        def reach(run: RunId) -> tuple[int, int]:
            return self.store.get(run).steps, length(self.store.get(run).history)

        lanes = self._lanes(busy, meanwhile)
        runs = sorted(self._runs, key=reach, reverse=True) if self.store.progress else self._runs
        for _, group in itertools.groupby(runs, reach):
            while together := list(itertools.islice(group, lanes[0][0].width or 1)):
                self.waiting.append(together)
        return lanes

    def work(
        self, lane: Lane, program: Program | None, report: Report, stopped: Callable[[], bool]
    ) -> None:
        """Train waiting batches until none is left. On a stop, the store gets what was learned."""
        with contextlib.ExitStack() as stack:
            kind, due = Batch, time.monotonic() + CHECKPOINT_SECONDS
            stages: Any = program
            if program is None:
                kind, stages = HostBatch, HostProgram()
                self._workers.append(stages.worker)
                stack.callback(self._workers.remove, stages.worker)
                stack.enter_context(contextlib.closing(stages.worker))
                stack.enter_context(jax.default_device(lane.device))
            while not _agreed(lane, stopped())[0]:
                try:
                    runs = self.waiting.popleft()
                except IndexError:
                    return
                # No name holds the batch, so that its memory is free before the next is made.
                inputs = runs, lane, stages, self.design, self.store
                due = self._finish(kind(*inputs), due, report, stopped)
            if not stopped():
                raise Stopped(signal.SIGTERM)  # Another process of the run was.

    def abandon(self) -> None:
        """End the processes of the lanes' envs. Each lane then keeps what it has learned."""
        for worker in list(self._workers):
            worker.kill()

    def _settle_replay(self, wanted: bool | None, size: int, share: float) -> bool:
        """Return whether a finished run keeps its replay of `size` bytes."""
        if self.store.durable or size <= share or wanted is False:
            return wanted is not False
        if wanted is None:
            self.store.lost_replay.update(self._runs)
        elif (total := size * len(self._runs)) > (free := free_host_bytes()):
            raise ValueError(
                f"keep_replay needs {format_bytes(total)} of memory, but {format_bytes(free)} is "
                "free. Give a directory, which keeps replay on disk."
            )
        return bool(wanted)

    def _lanes(self, busy: list[Lane], meanwhile: Any) -> list[tuple[Lane, Program | None]]:
        """Lanes are as wide as the compiler's count of memory allows. A host env has no program."""
        run_bytes, design = self._run_bytes, self.design
        if is_on_host(self.example[0].env):
            return [(lane, None) for lane in placement.lanes(self._count, run_bytes, alone=True)]
        host_bytes = self._loop_bytes * (HOST_COPIES if self.store.durable else 1)
        devices = placement.idle(busy) if placement.vmaps(jax.local_devices()[0]) else None
        while True:
            lanes = placement.lanes_of(design.meshes[: self._count])
            lanes = lanes or placement.lanes(self._count, run_bytes, host_bytes, False, devices)
            inputs = {lane: inputs_of(self.example, lane, self.store) for lane in lanes}
            how = design.episodes, design.weights, self.plan.refills
            programs = Program.compile(inputs, *how, meanwhile)
            device, width, _ = lanes[0]
            needed = programs[lanes[0]].peak_bytes() / USABLE if width else 0
            if not width or width == 1 or needed <= free_bytes(device):
                return [(lane, programs[lane]) for lane in lanes]
            run_bytes = max(int(needed / width), run_bytes) + 1

    def _finish(self, batch: Batch, *how: Any) -> float:
        with contextlib.closing(batch):
            try:
                return self._train(batch, *how)
            except Exception:
                if batch.survives_errors and batch.rounds:
                    batch.keep(self.store)
                raise

    def _train(self, batch: Batch, due: float, report: Report, stopped: Any) -> float:
        """Train until the end or a stop, with a checkpoint when `due`. Return when the next is."""
        while True:
            transitions, points = batch.advance()
            step = {"step": batch.rounds * self.plan.round_size}
            pairs = zip(batch.jobs, points, strict=False)
            is_shared = points and batch.points in self._shared_at
            policies = batch.policies(self.store) if is_shared else {}
            report(transitions, {job.id: step | point for job, point in pairs}, policies)
            # Each process cuts an evaluation into moments of its own.
            if self.design.spans_hosts and not (transitions or points):
                continue
            began = time.monotonic()
            stopping, saving = _agreed(batch.lane, stopped(), self.store.durable and began >= due)
            leaving = batch.finished or batch.points == self.until or stopping
            if (leaving or saving) and batch.rounds:
                batch.keep(self.store, self._keeps_replay or not batch.finished)
            if saving:
                self.store.flush()
                cost = time.monotonic() - began
                due = began + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
            if leaving:
                return due


def _agreed(lane: Lane, *wishes: bool) -> list[bool]:
    """Return whether any process of the lane has each wish."""
    return list(map(bool, meshes.highest(lane.mesh, *wishes)))


def _rollout_bytes(collector: Any, round_size: int) -> int:
    """Return what a round's transitions, each with two observations, hold beside the loop."""
    if not isinstance(collector, Collector):
        return 0
    steps = round_size // collector.episode_length.size
    return steps * tree_bytes((collector.obs, collector.obs, collector.carry))
