"""One run on a host env, while its envs are open."""

import contextlib
import time
from collections.abc import Generator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.programs import shelved
from jrl.envs.env import traceable
from jrl.regimes.parts.collector import Collector, Policy
from jrl.regimes.parts.loop import Loop
from jrl.training import stages
from jrl.training.course import MOMENT_SECONDS, STAGES, Compiled, with_key
from jrl.training.plan import Plan
from jrl.training.relay.exchange import Exchange, Opener, bound
from jrl.training.relay.playing import SIDE_BY_SIDE, play
from jrl.training.relay.rounds import Mode, Parts


class Session:
    """A `Course` that goes on with fresh episodes. Its rounds are a `Stepwise` regime's parts."""

    def __init__(
        self,
        inputs: Any,
        loop: Loop,
        plan: Plan,
        rounds: int,
        episodes: int,
        opener: Opener,
    ) -> None:
        self.loop, self.rounds, self._plan, self._episodes = loop, rounds, plan, episodes
        algo, env, key = with_key(inputs)
        self._constants, self._env = (algo, traceable(env), key), env
        self._opener, self._closing = opener, contextlib.ExitStack()
        self._training: Exchange | None = None
        self._evaluating: Exchange | None = None
        self._mode: Mode | None = None
        self._turn = 0  # The steps that the present round has taken.
        # A run on data alone needs the env only for its evaluations.
        is_offline = algo.regime().data_use == "alone"
        self._compiled = Compiled(STAGES, inputs, loop, plan, rounds) if is_offline else None

    @property
    def loop(self) -> Loop:
        """What has been learned. It stays whole if an env raises."""
        return jax.tree.unflatten(self._structure, self._leaves)

    @loop.setter
    def loop(self, loop: Loop) -> None:
        # Kept flat, since rebuilding the tree at each call would cost as much as the call.
        self._leaves, self._structure = jax.tree.flatten(loop)

    def train(self, stop: int) -> Generator[None, None, None]:
        if self._compiled is not None:
            self._compiled.loop = self.loop
            for _ in self._compiled.train(stop):
                self.loop, self.rounds = self._compiled.loop, self._compiled.rounds
                yield
        while self.rounds < stop:
            until = time.monotonic() + MOMENT_SECONDS
            while self._turn or (self.rounds < stop and time.monotonic() < until):
                self._advance(stop, until)
            yield

    def evaluate(self) -> Generator[None, None, dict[str, Array]]:
        algo, env, key = self._constants
        if self._evaluating is None:
            # Not by this round's key, which would tie the envs to the number of evaluations.
            first_key = stages.evaluation_key(key, jnp.int32(0))
            self._evaluating = self._open(min(self._episodes, SIDE_BY_SIDE), first_key)
        key = stages.evaluation_key(key, jnp.int32(self.rounds))
        loop = self.loop.replace(collector=None, replay=None)
        seats = algo, loop.state
        how = self._episodes, self._evaluating, stages.watcher(algo, loop.state)
        report = yield from play(_evaluated, seats, env, key, *how)
        tally, point = _summarize(algo, self._env, key, loop, report)
        self.loop = self.loop.replace(tally=tally)
        return point

    def close(self) -> None:
        self._closing.close()

    def _advance(self, stop: int, until: float) -> None:
        """Take a step, and what a line gives up to round `stop` or a round's end after `until`."""
        exchange = self._training = self._training or self._begin()
        if (mode := self._mode_now()) != self._mode:
            self._mode, self._parts = mode, Parts.bind(self._constants, self._structure, mode)
            self._round = self._parts.begin(self._leaves, np.int32(self.rounds))
        parts, now = self._parts, (self._leaves, self._round)
        outcomes = exchange.step(self._round.asked, partial(parts.ask, *now))
        if line := exchange.line:
            last = np.int32(stop if mode.learns else min(stop, self._plan.warm))
            with line.open(until):
                self._leaves, self._round = parts.many_steps(*now, outcomes, last, line.number)
                self.rounds, self._turn = int(self._round.number), int(self._round.turn)
        else:
            self._turn = (self._turn + 1) % (self._plan.round_size // exchange.count)
            step = parts.step if self._turn else parts.last_step
            self._leaves, self._round = step(*now, outcomes)
            self.rounds += not self._turn

    def _open(self, count: int, key: Array) -> Exchange:
        exchange = Exchange(self._constants[1], count, self._opener, key)
        return self._closing.enter_context(contextlib.closing(exchange))

    def _begin(self) -> Exchange:
        algo, _, key = self._constants
        exchange = self._open(algo.num_envs, stages.reset_key(key, 0))
        key = stages.reset_key(key, self.rounds)
        first = exchange.reset(key)
        self.loop = bound(_afresh, self._constants, donate_argnums=1)(self.loop, key, first)
        return exchange

    def _mode_now(self) -> Mode:
        learns = self.rounds >= self._plan.warm
        return Mode(learns, random=not (learns or self._plan.begin.trained))


_summarize = shelved(stages.summarize)


def _evaluated(seats: Any, spec: Any) -> Policy:
    return stages.evaluated(*seats)


def _afresh(constants: Any, loop: Loop, key: Array, first: Any) -> Loop:
    algo, env, _ = constants
    policy = algo.regime().behaviour(env, loop.state)
    collector = Collector.create(
        key, algo.regime().played(env, loop.state), policy, algo.num_envs, first
    )
    return loop.replace(collector=collector, replay=loop.replay and loop.replay.cut())
