"""One run of a sweep on a host env. A thread learns, and a worker process steps the envs."""

from typing import Any

import jax
import jax.numpy as jnp

from jrl.core.programs import shelved
from jrl.experiments.planning.design import Design
from jrl.experiments.running.batch import Batch
from jrl.regimes.parts.loop import Loop
from jrl.training import stages
from jrl.training.course import Course, with_key
from jrl.training.relay.session import Session


class HostProgram:
    """A lane's worker. The stages compile as the first run needs them."""

    def __init__(self) -> None:
        from jrl.hosted.worker import Worker

        self.worker = Worker()

    @staticmethod
    @shelved
    def start(inputs: Any, steps: Any, weights: Any) -> Any:
        return stages.start(*with_key(inputs), steps, weights)


class HostBatch(Batch):
    survives_errors = True

    def _open(self, program: Any, inputs: Any, loop: Loop, rounds: int, design: Design) -> Course:
        # A copy, since the session overwrites its arrays, and these may be views of the store's.
        loop = jax.tree.map(jnp.copy, loop) if rounds else loop
        return Session(inputs, loop, self.plan, rounds, design.episodes, program.worker.open)
