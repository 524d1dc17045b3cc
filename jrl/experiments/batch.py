"""Runs that advance together, a fraction of a second at a time."""

import bisect
import time
from typing import Any

import jax
import numpy as np

from jrl.experiments.design import Job
from jrl.experiments.placement import Lane
from jrl.experiments.program import Program
from jrl.experiments.store import History, Progress, Store
from jrl.inputs import is_key, strong_types
from jrl.training.loop import Loop, Rounds
from jrl.training.stages import Plan

# Short enough for a lively progress bar and a prompt Ctrl-C, long enough to hide the dispatch.
CHUNK_SECONDS = 0.25


def inputs_of(jobs: list[Job], lane: Lane) -> Any:
    """Return the jobs' `(algo, env, key)` on the lane's device."""
    return _place([strong_types((job.algo, job.env, job.key)) for job in jobs], lane)


class Batch:
    """Jobs that have come equally far, and that one lane trains on."""

    def __init__(
        self, jobs: list[Job], lane: Lane, program: Program, plan: Plan, steps: int, store: Store
    ) -> None:
        self.jobs, self.lane, self.program, self.plan = jobs, lane, program, plan
        self.inputs = inputs_of(jobs, lane)
        self.rounds = store.steps(jobs[0]) // plan.round_size
        self.histories: list[History] = [{} for _ in jobs]
        if self.rounds:
            self.loop: Loop = _place([store.loop(job) for job in jobs], lane)
            self.histories = [store.progress[job.id].history for job in jobs]
        else:
            self.loop = program.start(self.inputs, np.float32(steps))
        self._chunk = 1

    @property
    def finished(self) -> bool:
        return self.rounds == self.plan.stops[-1]

    def advance(self) -> tuple[int, list[dict[str, Any]]]:
        """Train for a moment. Return the transitions taken, and each job's point if one was due."""
        first, warm = self.rounds, self.plan.warm
        stop = self.plan.stops[bisect.bisect(self.plan.stops, first)]
        last = min(first + self._chunk, stop, warm if first < warm else stop)
        began, rounds = (
            time.perf_counter(),
            Rounds(*np.array([first, min(warm, last), last], np.int32)),
        )
        self.loop = jax.block_until_ready(self.program.advance(self.inputs, self.loop, rounds))
        rate = (last - first) / (time.perf_counter() - began)
        # Rounds that learn are far slower than those that fill replay, so the estimate restarts.
        self._chunk = 1 if last == warm else max(1, int(rate * CHUNK_SECONDS))
        self.rounds = last
        points = self._evaluate() if last == stop else []
        return (last - first) * self.plan.round_size * len(self.jobs), points

    def keep(self, store: Store, with_replay: bool = True) -> None:
        """Put a copy of each job's progress in `store`."""
        loop, steps = self.loop, self.rounds * self.plan.round_size
        loops = self._split(loop if with_replay else loop.replace(replay=None))
        for job, history, loop in zip(self.jobs, self.histories, loops, strict=True):
            store.put(job.id, Progress(steps, self.finished, history, loop))

    def _evaluate(self) -> list[dict[str, Any]]:
        loop = self.loop
        tally, point = self.program.record(
            self.inputs, loop.state, loop.tally, np.int32(self.rounds)
        )
        self.loop = loop.replace(tally=tally)
        points = [{name: x.item() for name, x in each.items()} for each in self._split(point)]
        for index, (before, point) in enumerate(zip(self.histories, points, strict=True)):
            point["diverged"] |= any(before.get("diverged", [])[-1:])
            self.histories[index] = {name: [*before.get(name, []), x] for name, x in point.items()}
        return points

    def _split(self, tree: Any) -> list[Any]:
        """Return each job's share of `tree`, on the host."""
        # Copies, since a view would keep the device's buffer from being donated.
        tree = jax.tree.map(lambda x: x.copy() if is_key(x) else np.array(x), tree)
        if self.lane.width is None:
            return [tree]
        return [jax.tree.map(lambda x, i=i: x[i, ...], tree) for i in range(len(self.jobs))]


def _place(rows: list[Any], lane: Lane) -> Any:
    """Put one row on the lane's device, or stack and pad them to its width."""
    if lane.width is None:
        return jax.device_put(rows[0], lane.device)

    def stack(*leaves: Any) -> Any:
        return (jax.numpy if is_key(leaves[0]) else np).stack(leaves)

    padded = rows + rows[-1:] * (lane.width - len(rows))
    return jax.device_put(jax.tree.map(stack, *padded), lane.device)
