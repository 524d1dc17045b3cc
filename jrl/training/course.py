"""Runs that the host moves on a moment at a time, so that it can show progress, save and stop."""

import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jrl.core import mesh as meshes
from jrl.core.inputs import is_key
from jrl.core.programs import shelved
from jrl.regimes.parts.episodes import STRETCH, Episodes
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.training import spreading, stages
from jrl.training.plan import Plan

# Short enough for a lively progress bar and a prompt Ctrl-C, long enough to hide the dispatch.
MOMENT_SECONDS = 0.25
# Small kernels leave most of a GPU idle, so those that do not depend on each other run at once.
# A run that is split over devices keeps XLA's order, in which all meet at the same collective.
ONE_DEVICE = {"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"}


class Course(Protocol):
    """A run under way, or several in one `vmap`.

    Attributes:
        loop: What has been learned. The next call may overwrite its arrays.
        rounds: The rounds that are done.
    """

    loop: Loop
    rounds: int

    def train(self, stop: int) -> Generator[None, None, None]:
        """Train until `stop` rounds are done, and yield after each moment."""

    def evaluate(self) -> Generator[None, None, dict[str, Array]]:
        """Play the evaluation, yield after each moment, and return one point of the history."""

    def close(self) -> None:
        """Free what is held beside the arrays."""


class Stages(NamedTuple):
    """`advance`, `begin` and `play` of this module, compiled."""

    advance: Callable[..., Any]
    begin: Callable[..., Any]
    play: Callable[..., Any]


class Compiled:
    """The course of runs on an env in JAX. `inputs` are `(algo, env, key or seed)`.

    A run on a `mesh` is evaluated on one device, by each of its processes.
    """

    def __init__(
        self,
        program: Any,
        inputs: Any,
        loop: Loop,
        plan: Plan,
        rounds: int,
        mesh: Mesh | None = None,
    ) -> None:
        self.loop, self.rounds, self._mesh = loop, rounds, mesh
        self._program, self._inputs, self._plan, self._chunk = program, inputs, plan, 1

    def train(self, stop: int) -> Generator[None, None, None]:
        while (first := self.rounds) < stop:
            warm, began = self._plan.warm, time.perf_counter()
            last = min(first + self._chunk, stop, warm if first < warm else stop)
            counts = np.int32(first), np.int32(min(warm, last)), np.int32(last)
            rounds = Rounds(*counts, refill=self._plan.refills)
            self.loop, self.rounds = self._program.advance(self._inputs, self.loop, rounds), last
            jax.block_until_ready(self.loop)
            rate = (last - first) / (time.perf_counter() - began)
            # Rounds that learn are far slower than those that fill replay, so the guess restarts.
            chunk = 1 if last == warm else max(1, int(rate * MOMENT_SECONDS))
            (self._chunk,) = meshes.highest(self._mesh, chunk)
            yield

    def evaluate(self) -> Generator[None, None, dict[str, Array]]:
        loop, rounds = self.loop.replace(collector=None, replay=None), np.int32(self.rounds)
        inputs, mesh = self._inputs, self._mesh
        inputs, loop = (inputs, loop) if mesh is None else meshes.nearest((inputs, loop))
        played = self._program.begin(inputs, loop.state, rounds)
        while True:
            played, over, tally, point = self._program.play(inputs, loop, rounds, played)
            if np.asarray(over).all():
                tally = tally if mesh is None else meshes.put(tally, mesh)
                self.loop = self.loop.replace(tally=tally)
                return point
            yield

    def close(self) -> None:
        pass


def finished(work: Generator[None, None, Any], meanwhile: Callable[[], None] = lambda: None) -> Any:
    """Run a generator to its end, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
        meanwhile()


def advance(inputs: Any, loop: Loop, rounds: Rounds, *, mesh: Mesh | None = None) -> Loop:
    loop = meshes.over(mesh, stages.advance)(*with_key(inputs), spreading.held(loop, mesh), rounds)
    return spreading.held(loop, mesh)


def begin(inputs: Any, state: Any, rounds: Any, *, episodes: int) -> Episodes:
    algo, env, key = with_key(inputs)
    key, policy = stages.evaluation_key(key, rounds), stages.evaluated(algo, state)
    return Episodes.begin(key, env, policy, episodes, watcher=stages.watcher(algo, state))


def play(inputs: Any, loop: Loop, rounds: Any, played: Episodes) -> Any:
    """Return the episodes a stretch later, whether they are over, and `stages.summarize`."""
    algo, env, key = with_key(inputs)
    key, policy = stages.evaluation_key(key, rounds), stages.evaluated(algo, loop.state)
    played = played.play(key, env, policy, until=played.time + STRETCH)
    return played, played.over(env), *stages.summarize(algo, env, key, loop, played.report)


def with_key(inputs: Any) -> tuple[Any, Any, Array]:
    algo, env, source = inputs
    return algo, env, source if is_key(source) else jax.random.key(source)


STAGES = Stages(
    shelved(advance, donate_argnums=1, compiler_options=ONE_DEVICE), shelved(begin), shelved(play)
)
advance_split = shelved(advance, donate_argnums=1)
