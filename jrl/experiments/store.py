"""How far each run of a sweep has come."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jrl.experiments.design import Job, RunId
from jrl.inputs import strong_types
from jrl.training import Run, stages
from jrl.training.loop import Loop
from jrl.training.run import as_run

History = dict[str, list[Any]]


class Progress(NamedTuple):
    """A run at the end of a round. Its `loop` is on the host, or None while it is only on disk."""

    steps: int
    finished: bool
    history: History
    loop: Loop | None


class Store:
    """Keeps progress in memory. Several threads may `put` at once."""

    durable = False

    def __init__(self) -> None:
        self.progress: dict[RunId, Progress] = {}

    def put(self, run: RunId, progress: Progress) -> None:
        self.progress[run] = progress

    def flush(self) -> None:
        """Make what was `put` outlive the process, if the store can."""

    def steps(self, job: Job) -> int:
        """Return the transitions that `job` has taken."""
        return self.progress[job.id].steps if job.id in self.progress else 0

    def loop(self, job: Job) -> Loop:
        """Return the loop of a job that has begun."""
        loop = self.progress[job.id].loop if job.id in self.progress else None
        return self._fetch(job) if loop is None else loop

    def run(self, job: Job, evaluated_at: list[int]) -> Run:
        """Return the job as a `Run`, on the default device."""
        loop = jax.device_put(self.loop(job))
        steps, _, history, _ = self.progress[job.id]
        dtypes = {name: bool if name == "diverged" else np.float32 for name in history}
        arrays = jax.device_put({name: np.array(history[name], dtypes[name]) for name in history})
        reached = [step for step in evaluated_at if step <= steps]
        return as_run(job.algo, job.env, job.key, loop, arrays, reached, steps)

    def _fetch(self, job: Job) -> Loop:
        raise ValueError(
            f"Seed {job.id[1]} was trained by another host. Give the sweep a directory that all "
            "hosts share, and each can read every run."
        )


def loop_shapes(job: Job) -> Loop:
    """Return the shapes and dtypes of a job's loop."""
    return jax.eval_shape(stages.start, *strong_types((job.algo, job.env)), job.key, np.float32(1))
