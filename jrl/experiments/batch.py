"""Runs that advance together, a fraction of a second at a time."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.envs import Env
from jrl.experiments.placement import Lane
from jrl.experiments.program import Program
from jrl.inputs import strong_types
from jrl.training.loop import Loop
from jrl.training.stages import Plan

# Short enough for a lively progress bar and a prompt Ctrl-C, long enough to hide the dispatch.
CHUNK_SECONDS = 0.25


class Job(NamedTuple):
    """One run to do."""

    algo: Algorithm[Any]
    env: Env
    seed: int

    @property
    def key(self) -> Array:
        return jax.random.key(self.seed)


def inputs_of(jobs: list[Job], lane: Lane) -> Any:
    """Return the jobs' `(algo, env, key)` on the lane's device, stacked if it has a width."""
    rows = [strong_types((job.algo, job.env, job.key)) for job in jobs]
    if lane.width is None:
        return jax.device_put(rows[0], lane.device)
    padded = rows + rows[-1:] * (lane.width - len(rows))
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *(row[:2] for row in padded))
    return jax.device_put((*stacked, jax.numpy.stack([row[2] for row in padded])), lane.device)


class Batch:
    """The jobs that one lane is training, and how far they have come."""

    def __init__(
        self, jobs: list[Job], lane: Lane, program: Program, plan: Plan, steps: int
    ) -> None:
        self.jobs, self.lane, self.program, self.plan = jobs, lane, program, plan
        self.inputs = inputs_of(jobs, lane)
        self.loop: Loop = program.start.result()(self.inputs, np.float32(steps))
        self.rounds = 0
        self.points: list[dict[str, np.ndarray]] = []
        self._chunk = 1

    @property
    def finished(self) -> bool:
        return self.rounds == self.plan.stops[-1]

    def advance(self) -> int:
        """Train for a moment, evaluate if that is due, and return the transitions taken."""
        first, stop, warm = self.rounds, self.plan.stops[len(self.points)], self.plan.warm
        last = min(first + self._chunk, stop, warm if first < warm else stop)
        advance, began = self.program.advance.result(), time.perf_counter()
        self.loop = advance(self.inputs, self.loop, *map(np.int32, (first, min(warm, last), last)))
        jax.block_until_ready(self.loop)
        rate = (last - first) / (time.perf_counter() - began)
        # Rounds that learn are far slower than those that fill replay, so the estimate restarts.
        self._chunk = 1 if last == warm else max(1, int(rate * CHUNK_SECONDS))
        self.rounds = last
        if last == stop:
            record = self.program.record.result()
            tally, point = record(self.inputs, self.loop.state, self.loop.tally, np.int32(last))
            self.loop = self.loop.replace(tally=tally)
            self.points.append(jax.device_get(point))
        return (last - first) * self.plan.round_size * len(self.jobs)

    def split(self, tree: Any) -> list[Any]:
        """Return each job's share of `tree`, on the host."""
        if self.lane.width is None:
            return [tree]
        tree = jax.device_put(tree, jax.devices("cpu")[0])
        return [jax.tree.map(lambda x, i=i: x[i], tree) for i in range(len(self.jobs))]
