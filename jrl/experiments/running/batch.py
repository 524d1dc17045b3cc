"""Runs that advance together, a fraction of a second at a time."""

import bisect
import copy
import time
from typing import Any

import jax
import numpy as np

from jrl.core.inputs import strong_types
from jrl.experiments.planning.design import Design, Job
from jrl.experiments.planning.outline import RunId
from jrl.experiments.running.placement import Lane
from jrl.experiments.running.stacking import place, split
from jrl.experiments.stores.store import Kept, Progress, Store, append, length
from jrl.training.evaluation import Episodes
from jrl.training.loop import Loop, Rounds
from jrl.training.run import bare_policy

# Short enough for a lively progress bar and a prompt Ctrl-C, long enough to hide the dispatch.
CHUNK_SECONDS = 0.25


def inputs_of(jobs: list[Job], lane: Lane, store: Store) -> Any:
    """Return the jobs' `(algo, env, seed)` on the lane's device."""
    one_each = {job.id[0]: job for job in jobs}
    settings = {point: strong_types((x.algo, store.env(x))) for point, x in one_each.items()}
    seeds = place([np.uint32(job.id[1]) for job in jobs], lane)
    return *place([settings[job.id[0]] for job in jobs], lane), seeds


class Batch:
    """Jobs that have come equally far, and that one lane trains on."""

    # Whether the loop is still whole after a call has failed.
    survives_errors = False

    def __init__(
        self, runs: list[RunId], lane: Lane, program: Any, design: Design, store: Store
    ) -> None:
        jobs, plan = design.jobs(runs), design.plan(runs[0][0])
        self.jobs, self.lane, self.program, self.plan = jobs, lane, program, plan
        self.inputs = inputs_of(jobs, lane, store)
        self.rounds = store.get(jobs[0].id).steps // plan.round_size
        before, self._best = [store.get(job.id) for job in jobs], [None] * len(jobs)
        if self.rounds:
            loops, self._best = map(list, zip(*map(store.arrays, jobs), strict=True))
            self.loop: Loop = place(loops, lane)
        else:
            self.loop = program.start(self.inputs, np.float32(design.outline.steps), design.weights)
        self.histories = [copy.deepcopy(each.history) for each in before]
        self._starts, self._criterion = [each.start for each in before], design.keep_best
        self._owes_a_start = design.scores_start and not self.rounds
        self._chunk = 1
        self._played: Episodes | None = None

    @property
    def points(self) -> int:
        return length(self.histories[0])

    @property
    def finished(self) -> bool:
        return self.points == len(self.plan.stops)

    def advance(self) -> tuple[int, list[dict[str, Any]]]:
        """Work for a moment. Return the transitions taken, and each job's point if one is ready."""
        if self._owes_a_start:
            if points := self._evaluate():
                self._starts = [{k: x[k] for k in x if k.startswith("eval_")} for x in points]
                self._owes_a_start = False
            return 0, []
        taken = 0 if self._owes_a_point else self._train()
        points = self._evaluate() if self._owes_a_point else []
        if points:
            self._note(points)
        return taken, points

    def keep(self, store: Store, with_replay: bool = True) -> None:
        """Put a copy of each job's progress in `store`."""
        loop, steps = self.loop, self.rounds * self.plan.round_size
        loops = split(loop if with_replay else loop.replace(replay=None), len(self.jobs), self.lane)
        for row, job in enumerate(self.jobs):
            history = {name: list(values) for name, values in self.histories[row].items()}
            kept = Kept(loops[row], self._best[row])
            store.put(job.id, Progress(steps, self.finished, history, self._starts[row], kept))

    def close(self) -> None:
        """Free what the batch holds beside its arrays."""

    @property
    def _owes_a_point(self) -> bool:
        return self.points < bisect.bisect(self.plan.stops, self.rounds)

    def _train(self) -> int:
        first, warm = self.rounds, self.plan.warm
        stop = self.plan.stops[bisect.bisect(self.plan.stops, first)]
        last = min(first + self._chunk, stop, warm if first < warm else stop)
        counts = np.int32(first), np.int32(min(warm, last)), np.int32(last)
        rounds, began = Rounds(*counts, refill=self.plan.begin.trained), time.perf_counter()
        self.loop = jax.block_until_ready(self.program.advance(self.inputs, self.loop, rounds))
        rate = (last - first) / (time.perf_counter() - began)
        # Rounds that learn are far slower than those that fill replay, so the estimate restarts.
        self._chunk = 1 if last == warm else max(1, int(rate * CHUNK_SECONDS))
        self.rounds = last
        return (last - first) * self.plan.round_size * len(self.jobs)

    def _evaluate(self) -> list[dict[str, Any]]:
        """Play a stretch of the evaluation, and return the points if that ends it."""
        loop, rounds = self.loop.replace(collector=None, replay=None), np.int32(self.rounds)
        played = self._played or self.program.begin(self.inputs, loop.state, rounds)
        self._played, over, tally, point = self.program.play(self.inputs, loop, rounds, played)
        if not np.asarray(over).all():
            return []
        self.loop, self._played = self.loop.replace(tally=tally), None
        return self._rows(point)

    def _rows(self, point: dict[str, Any]) -> list[dict[str, Any]]:
        columns = {name: np.atleast_1d(x).tolist() for name, x in jax.device_get(point).items()}
        return [{name: x[row] for name, x in columns.items()} for row in range(len(self.jobs))]

    def _note(self, points: list[dict[str, Any]]) -> None:
        """Add a point to each job's history, and keep the policies that it shows to be the best."""
        for history, point in zip(self.histories, points, strict=True):
            point["diverged"] |= any(history.get("diverged", [])[-1:])
            append(history, point)
        if self._criterion is not None:
            policies = split(bare_policy(self.loop.state), len(self.jobs), self.lane)
            for row, merit in enumerate(map(self._criterion.merit, self.histories)):
                if merit[-1] > merit[:-1].max(initial=-np.inf):
                    # A copy, since a row would keep the whole batch's arrays alive.
                    self._best[row] = copy.deepcopy(policies[row])
