"""One run on a host env, while its envs are open."""

import contextlib
from collections.abc import Generator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.envs import Env
from jrl.envs.env import traceable
from jrl.training import stages
from jrl.training.collector import Collector, policy_of
from jrl.training.host.exchange import Exchange, Opener, bound, emptied, posted, request
from jrl.training.host.playing import SIDE_BY_SIDE, play
from jrl.training.loop import Loop
from jrl.training.plan import Plan


class Session:
    """Goes on from `loop` with fresh episodes. The rounds are the compiled loops' own parts.

    Attributes:
        loop: What has been learned. It stays whole if an env raises.
        rounds: The rounds that are done.
    """

    def __init__(
        self,
        algo: Algorithm[Any],
        env: Env,
        key: Array,
        loop: Loop,
        plan: Plan,
        rounds: int,
        episodes: int,
        opener: Opener,
    ) -> None:
        self.loop, self.rounds, self._plan, self._episodes = loop, rounds, plan, episodes
        self._constants = algo, traceable(env), key
        self._opener, self._closing = opener, contextlib.ExitStack()
        self._training: Exchange | None = None
        self._evaluating: Exchange | None = None
        self._stages: dict[bool, Any] = {}

    def train_round(self) -> None:
        """Collect one round, and learn from it."""
        if self._training is None:
            self._training = self._begin()
        ask, take, end = self._stages_for(learns=self.rounds >= self._plan.warm)
        index, collected = np.int32(self.rounds), []
        for time in np.arange(self._plan.round_size // self._training.count, dtype=np.int32):
            now = index, time
            answer = self._training.step(partial(ask, *now, self.loop.state, self.loop.collector))
            self.loop, kept = take(self.loop, *now, *answer)
            collected.append(kept)
        self.loop = end(self.loop, index, jax.tree.map(lambda *x: np.stack(x), *collected))
        self.rounds += 1

    def evaluate(self) -> Generator[None, None, dict[str, Array]]:
        """Yield before each step of the greedy policy, and return one point of the history."""
        algo, env, key = self._constants
        if self._evaluating is None:
            self._evaluating = self._open(min(self._episodes, SIDE_BY_SIDE))
        key, seats = stages.evaluation_key(key, jnp.int32(self.rounds)), (algo, self.loop.state)
        metrics = yield from play(_greedy, seats, env, key, self._episodes, self._evaluating)
        tally, point = _summarize(self.loop.replace(collector=None, replay=None), metrics)
        self.loop = self.loop.replace(tally=tally)
        return point

    def close(self) -> None:
        self._closing.close()

    def _open(self, count: int) -> Exchange:
        exchange = Exchange(self._constants[1], count, self._opener)
        return self._closing.enter_context(contextlib.closing(exchange))

    def _begin(self) -> Exchange:
        algo, _, key = self._constants
        exchange, key = self._open(algo.num_envs), stages.reset_key(key, self.rounds)
        first = exchange.reset(key)
        self.loop = bound(_afresh, self._constants, donate_argnums=1)(self.loop, key, first)
        return exchange

    def _stages_for(self, learns: bool) -> Any:
        if learns not in self._stages:
            random = not (learns or self._plan.begin.trained)
            self._stages[learns] = (
                bound(_ask, self._constants, learns, random),
                bound(_take, self._constants, learns, donate_argnums=1),
                bound(_end, self._constants, learns, donate_argnums=1),
            )
        return self._stages[learns]


def _greedy(seats: Any, spec: Any) -> Any:
    return policy_of(seats[0], seats[1], explore=False)


_summarize = jax.jit(stages.summarize)


def _afresh(constants: Any, loop: Loop, key: Array, first: Any) -> Loop:
    algo, env, _ = constants
    collector = Collector.create(key, env, policy_of(algo, loop.state, True), algo.num_envs, first)
    return loop.replace(collector=collector, replay=loop.replay and loop.replay.cut())


def _keys(constants: Any, learns: bool, index: Array) -> tuple[Array, Array]:
    algo, _, key = constants
    return stages.driver(algo).round_keys(algo, stages.training_key(key), index, learns)


def _ask(
    constants: Any, learns: bool, random: bool, index: Array, time: Array, state: Any, *rest: Any
) -> Any:
    (algo, env, _), (collector, *known) = constants, rest
    policy = stages.driver(algo).behaviour(algo, env, state, random)
    return request(_keys(constants, learns, index)[0][time], env, collector, policy, *known)


def _take(
    constants: Any,
    learns: bool,
    loop: Loop,
    index: Array,
    time: Array,
    decision: Any,
    outcomes: Any,
) -> tuple[Loop, Any]:
    (algo, env, _), key = constants, _keys(constants, learns, index)[0][time]
    loop = loop.replace(collector=posted(loop.collector, env, outcomes))
    loop, kept = stages.driver(algo).collect(algo, env, key, loop, lambda *_: decision)
    return loop.replace(collector=emptied(loop.collector)), kept


def _end(constants: Any, learns: bool, loop: Loop, index: Array, collected: Any) -> Loop:
    algo = constants[0]
    return stages.driver(algo).end_round(algo, _keys(constants, learns, index)[1], loop, collected)
