"""Progress that is kept in memory."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.envs import Env
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.design import Job
from jrl.experiments.planning.outline import RunId
from jrl.regimes.parts.loop import Loop
from jrl.regimes.parts.tally import Tally
from jrl.training import Run, stages
from jrl.training.plan import Position, round_size
from jrl.training.run import as_run, ledger_of

History = dict[str, list[Any]]
Readings = Callable[[Algorithm[Any], Env], Env]


class Progress(NamedTuple):
    """A run at the end of a round.

    Attributes:
        start: The evaluation before any training, if there was one.
        arrays: On the host, or None while they are only on disk.
    """

    steps: int
    finished: bool
    history: History
    start: dict[str, float] | None = None
    arrays: "Kept | None" = None


class Kept(NamedTuple):
    """A run's loop, and the bare state of its best policy if that is kept."""

    loop: Loop
    best: Any


NOT_BEGUN = Progress(0, False, {})


class Store:
    """Keeps progress in memory. Several threads may `put` at once.

    Attributes:
        readings: Gives an env as the runs' networks read it, if not as it is.
        trained: The runs began with a trained policy, which plays `learning_starts` itself.
        forgets: Arrays leave memory once they are on disk.
        follows: Another process has the same runs, and writes them.
        lost_replay: The runs whose replay is dropped at their end, though nobody declined it.
    """

    durable = False

    def __init__(self, readings: Readings | None = None, trained: bool = False) -> None:
        self.readings, self.trained = readings, trained
        self.progress: dict[RunId, Progress] = {}
        self.forgets, self.follows, self.lost_replay = False, False, set[RunId]()

    def get(self, run: RunId) -> Progress:
        return self.progress.get(run, NOT_BEGUN)

    def put(self, run: RunId, progress: Progress) -> None:
        self.progress[run] = progress

    def flush(self) -> None:
        """Make what was `put` outlive the process, if the store can."""

    def env(self, job: Job) -> Env:
        """Return the job's env, with the spaces that its networks are built for."""
        return self.readings(job.algo, job.env) if self.readings else job.env

    def shapes(self, job: Job) -> Loop:
        """Return the shapes and dtypes of a job's loop."""
        return stages.loop_shapes(job.algo, self.env(job), jax.eval_shape(jax.random.key, 0))

    def arrays(self, job: Job) -> Kept:
        """Return those of a job that has begun."""
        return self.get(job.id).arrays or self._fetch(job)

    def run(self, job: Job, evaluated_at: list[int]) -> Run:
        """Return the job as a `Run`, on the default device."""
        loop = self.arrays(job).loop
        steps, _, history, *_ = self.progress[job.id]
        run = _as_run(job, loop, steps, history, evaluated_at[: length(history)], self.trained)
        return run.replace(_ledger=ledger_of(run)._replace(lost=job.id in self.lost_replay))

    def best_run(self, job: Job, evaluated_at: list[int], criterion: Criterion) -> Run:
        """Return the job as a bare policy, as it was at its first best evaluation."""
        best = self.arrays(job).best
        if best is None:
            raise ValueError(f"Seed {job.id[1]} has no evaluation with a {criterion.metric} yet.")
        history = self.progress[job.id].history
        count = int(np.argmax(criterion.merit(history))) + 1
        return self.bare_run(job, best, history, evaluated_at[:count])

    def bare_run(self, job: Job, state: Any, history: History, evaluated_at: list[int]) -> Run:
        """Return the job as the bare policy `state`, which it had at the last of those steps."""
        history = {name: values[: len(evaluated_at)] for name, values in history.items()}
        loop = Loop(state, None, None, Tally.create([]))
        return _as_run(job, loop, evaluated_at[-1], history, evaluated_at, self.trained)

    def _fetch(self, job: Job) -> Kept:
        raise ValueError(
            f"Seed {job.id[1]} was trained by another host. Give the sweep a directory that all "
            "hosts share, and each can read every run."
        )


def _as_run(
    job: Job, loop: Loop, steps: int, history: History, evaluated_at: list[int], trained: bool
) -> Run:
    arrays = {k: np.array(x, bool if k == "diverged" else np.float32) for k, x in history.items()}
    key = jax.random.key(job.id[1])
    position = Position(steps, steps // round_size(job.algo), steps, trained)
    return as_run(
        job.algo, job.env, key, jax.device_put(loop), jax.device_put(arrays), evaluated_at, position
    )


def length(history: History) -> int:
    """Return the number of points in `history`."""
    return len(next(iter(history.values()), ()))


def append(history: History, point: dict[str, Any]) -> None:
    """Add `point`. A metric is NaN at the points from before it came, and after it went."""
    before = length(history)
    for name in history | point:
        if name not in history:
            history[name] = [math.nan] * before
        history[name].append(point.get(name, math.nan))
