"""One run of a sweep on a host env. A thread learns, and a worker process steps the envs."""

import bisect
import time
from collections.abc import Generator
from typing import Any

import jax

from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.running.batch import CHUNK_SECONDS, Batch
from jrl.experiments.running.placement import Lane
from jrl.experiments.stores.store import Store
from jrl.training import stages
from jrl.training.host.session import Session


class HostProgram:
    """A lane's worker. The stages compile as the first run needs them."""

    def __init__(self) -> None:
        from jrl.hosted.worker import Worker

        self.worker = Worker()

    @staticmethod
    @jax.jit
    def start(inputs: Any, steps: Any, weights: Any) -> Any:
        algo, env, seed = inputs
        return stages.start(algo, env, jax.random.key(seed), steps, weights)


class HostBatch(Batch):
    survives_errors = True

    def __init__(
        self, runs: list[RunId], lane: Lane, program: HostProgram, design: Design, store: Store
    ) -> None:
        super().__init__(runs, lane, program, design, store)
        algo, env, seed = self.inputs
        # A copy, since the session overwrites its arrays, and these may be views of the store's.
        loop = jax.tree.map(jax.numpy.copy, self.loop) if self.rounds else self.loop
        counts = self.plan, self.rounds, design.episodes
        self._session = Session(algo, env, jax.random.key(seed), loop, *counts, program.worker.open)
        self.loop = loop
        self._evaluation: Generator[None, None, Any] | None = None

    def advance(self) -> tuple[int, list[dict[str, Any]]]:
        try:
            return super().advance()
        finally:
            self.loop, self.rounds = self._session.loop, self._session.rounds

    def close(self) -> None:
        self._session.close()

    def _train(self) -> int:
        session, first, until = self._session, self.rounds, time.monotonic() + CHUNK_SECONDS
        stop = self.plan.stops[bisect.bisect(self.plan.stops, first)]
        while session.rounds < stop and time.monotonic() < until:
            session.train_round()
        self.rounds = session.rounds
        return (self.rounds - first) * self.plan.round_size

    def _evaluate(self) -> list[dict[str, Any]]:
        self._evaluation, until = (
            self._evaluation or self._session.evaluate(),
            time.monotonic() + CHUNK_SECONDS,
        )
        try:
            while time.monotonic() < until:
                next(self._evaluation)
        except StopIteration as end:
            self.loop, self._evaluation = self._session.loop, None
            return self._rows(end.value)
        return []
