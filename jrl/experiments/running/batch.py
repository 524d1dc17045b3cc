"""Runs that advance together, a fraction of a second at a time."""

import bisect
import copy
import functools
import time
from collections.abc import Callable, Generator
from typing import Any

import jax
import numpy as np

from jrl.algorithms.base.state import bare_policy
from jrl.core.inputs import strong_types
from jrl.envs.with_data import attached, with_logs
from jrl.experiments.bookkeeping.store import Kept, Progress, Store, append, length
from jrl.experiments.planning.design import Design, Job
from jrl.experiments.planning.outline import RunId
from jrl.experiments.running.placement import Lane
from jrl.experiments.running.stacking import place, split
from jrl.regimes.parts.loop import Loop
from jrl.training.course import MOMENT_SECONDS, Compiled, Course
from jrl.training.run import Run
from jrl.training.spreading import layout


def inputs_of(jobs: list[Job], lane: Lane, store: Store) -> Any:
    """Return the jobs' `(algo, env, seed)` on the lane's device."""
    one_each = {job.id[0]: job for job in jobs}
    settings = {point: strong_types((x.algo, store.env(x))) for point, x in one_each.items()}
    seeds = place([np.uint32(job.id[1]) for job in jobs], lane)
    algo, env = place([settings[job.id[0]] for job in jobs], lane)
    # The data are not stacked, and on their own device not copied.
    logs = place([attached(jobs[0].env)._logs], lane._replace(width=None))
    return algo, with_logs(env, logs), seeds


class Batch:
    """Jobs that have come equally far, and that one lane trains on."""

    # Whether the loop is still whole after a call has failed.
    survives_errors = False

    def __init__(
        self, runs: list[RunId], lane: Lane, program: Any, design: Design, store: Store
    ) -> None:
        jobs, plan = design.jobs(runs), design.plan(runs[0][0])
        self.jobs, self.lane, self.plan = jobs, lane, plan
        inputs, rounds = inputs_of(jobs, lane, store), store.get(runs[0]).steps // plan.round_size
        before, self._best = [store.get(job.id) for job in jobs], [None] * len(jobs)
        if rounds:
            loops, self._best = map(list, zip(*map(store.arrays, jobs), strict=True))
            loop = place(loops, lane, None if lane.mesh is None else layout(loops[0], lane.mesh))
        else:
            loop = program.start(inputs, np.float32(design.outline.steps), design.weights)
        self._course = self._open(program, inputs, loop, rounds, design)
        self.histories = [copy.deepcopy(each.history) for each in before]
        self._starts, self._criterion = [each.start for each in before], design.keep_best
        self._owes_a_start = design.scores_start and not rounds
        self._evaluation: Generator[None, None, Any] | None = None

    @property
    def loop(self) -> Loop:
        return self._course.loop

    @property
    def rounds(self) -> int:
        return self._course.rounds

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
                scores = "eval_", "estimated_", "holdout_"
                self._starts = [{k: x[k] for k in x if k.startswith(scores)} for x in points]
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

    def policies(self, store: Store) -> dict[RunId, Callable[[], Run]]:
        """Return what makes each job's bare policy, as it is at the evaluation just ended."""
        states = split(bare_policy(self.loop.state), len(self.jobs), self.lane)
        steps = self.plan.steps[: self.points]
        return {
            job.id: functools.partial(store.bare_run, job, state, dict(history), steps)
            for job, state, history in zip(self.jobs, states, self.histories, strict=True)
        }

    def close(self) -> None:
        """Free what the batch holds beside its arrays."""
        self._course.close()

    def _open(self, program: Any, inputs: Any, loop: Loop, rounds: int, design: Design) -> Course:
        return Compiled(program, inputs, loop, self.plan, rounds, self.lane.mesh)

    @property
    def _owes_a_point(self) -> bool:
        return self.points < bisect.bisect(self.plan.stops, self.rounds)

    def _train(self) -> int:
        first = self.rounds
        next(self._course.train(self.plan.stops[bisect.bisect(self.plan.stops, first)]))
        return (self.rounds - first) * self.plan.round_size * len(self.jobs)

    def _evaluate(self) -> list[dict[str, Any]]:
        """Play a moment of the evaluation, and return the points if that ends it."""
        self._evaluation = self._evaluation or self._course.evaluate()
        until = time.monotonic() + MOMENT_SECONDS
        try:
            next(self._evaluation)
            while time.monotonic() < until:
                next(self._evaluation)
        except StopIteration as end:
            self._evaluation = None
            return self._rows(end.value)
        return []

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
