"""Train many jobs on many lanes, while the main thread shows progress and hears Ctrl-C."""

import queue
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from jrl.experiments import placement
from jrl.experiments.batch import Batch, Job, inputs_of
from jrl.experiments.placement import Lane
from jrl.experiments.program import Program
from jrl.inputs import strong_types
from jrl.training import stages
from jrl.training.run import Run, finish
from jrl.training.stages import Plan

# Finished runs keep their replay buffers only if all of them fit in this many bytes.
REPLAY_BUDGET = 500_000_000


class Runner:
    """Trains jobs that share one compiled program."""

    def __init__(self, jobs: list[Job], steps: int, evaluations: int, episodes: int) -> None:
        self.jobs, self.steps, self.episodes = jobs, steps, episodes
        self.plan = Plan.create(jobs[0].algo, steps, evaluations)
        inputs = strong_types((jobs[0].algo, jobs[0].env, jobs[0].key))
        loop = jax.eval_shape(stages.start, *inputs, np.float32(steps))
        self.lanes = placement.lanes(len(jobs), placement.tree_bytes(loop))
        self.keep_replay = len(jobs) * placement.tree_bytes(loop.replay) <= REPLAY_BUDGET
        self._runs: dict[int, Run] = {}
        self._waiting: queue.SimpleQueue[range] = queue.SimpleQueue()
        self._taken: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._stop = threading.Event()

    @property
    def transitions(self) -> int:
        return len(self.jobs) * self.plan.steps[-1]

    def run(self, bar: tqdm) -> list[Run]:
        """Return the finished runs, in the order of the jobs."""
        width, indices = self.lanes[0].width or 1, range(len(self.jobs))
        for first in indices[::width]:
            self._waiting.put(indices[first : first + width])
        compilers, workers = ThreadPoolExecutor(3), ThreadPoolExecutor(len(self.lanes))
        try:
            programs = {
                lane: Program.compile(
                    inputs_of(self.jobs[:1], lane), lane, self.episodes, compilers
                )
                for lane in dict.fromkeys(self.lanes)
            }
            pending = {workers.submit(self._work, lane, programs[lane]) for lane in self.lanes}
            while pending:
                done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                bar.update(sum(self._taken.get() for _ in range(self._taken.qsize())))
        finally:
            self._stop.set()
            compilers.shutdown(wait=False, cancel_futures=True)
            workers.shutdown(wait=False)
        return [self._runs[index] for index in indices]

    def _work(self, lane: Lane, program: Program) -> None:
        while not self._stop.is_set():
            try:
                indices = self._waiting.get_nowait()
            except queue.Empty:
                return
            runs = self._train([self.jobs[index] for index in indices], lane, program)
            self._runs.update(zip(indices, runs, strict=False))

    def _train(self, jobs: list[Job], lane: Lane, program: Program) -> list[Run]:
        batch = Batch(jobs, lane, program, self.plan, self.steps)
        while not batch.finished:
            if self._stop.is_set():
                return []
            self._taken.put(batch.advance())
        loop = batch.loop if self.keep_replay else batch.loop.replace(replay=None)
        history: dict[str, Any] = jax.tree.map(lambda *x: np.stack(x, axis=-1), *batch.points)
        history["diverged"] = history["diverged"].cumsum(axis=-1) > 0
        return [
            finish(job.algo, job.env, job.key, loop, history, self.plan)
            for job, (loop, history) in zip(jobs, batch.split((loop, history)), strict=True)
        ]
