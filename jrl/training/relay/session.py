"""One run on a host env, while its envs are open."""

import contextlib
import time
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.programs import shelved
from jrl.envs.env import traceable
from jrl.regimes.parts.collector import Collector, Policy
from jrl.regimes.parts.loop import Loop
from jrl.training import stages
from jrl.training.course import MOMENT_SECONDS, with_key
from jrl.training.plan import Plan
from jrl.training.relay.exchange import Exchange, Opener, bound, emptied, posted, request
from jrl.training.relay.playing import SIDE_BY_SIDE, play


class Mode(NamedTuple):
    """What a round does."""

    learns: bool
    random: bool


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
        self._stages: dict[tuple[Mode, Mode], Any] = {}
        self._asked: Any = None

    @property
    def loop(self) -> Loop:
        """What has been learned. It stays whole if an env raises."""
        return jax.tree.unflatten(self._structure, self._leaves)

    @loop.setter
    def loop(self, loop: Loop) -> None:
        # Kept flat, since rebuilding the tree at each call would cost as much as the call.
        self._leaves, self._structure = jax.tree.flatten(loop)

    def train(self, stop: int) -> Generator[None, None, None]:
        while self.rounds < stop:
            until = time.monotonic() + MOMENT_SECONDS
            while self.rounds < stop and time.monotonic() < until:
                self._train_round()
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
        metrics = yield from play(_evaluated, seats, env, key, self._episodes, self._evaluating)
        tally, point = _summarize(algo, self._env, key, loop, metrics)
        self.loop = self.loop.replace(tally=tally)
        return point

    def close(self) -> None:
        self._closing.close()

    def _train_round(self) -> None:
        """Collect one round, and learn from it. Each step is one compiled call."""
        if self._training is None:
            self._training = self._begin()
        ask, step, last_step = self._stages_for(
            self._mode(self.rounds), self._mode(self.rounds + 1)
        )
        steps, collected = self._plan.round_size // self._training.count, list[Any]()
        for turn in range(steps):
            now = np.array([self.rounds, turn], np.int32)
            answer = self._training.step(partial(ask, self._leaves, now), self._asked)
            if turn < steps - 1:
                self._leaves, self._asked, kept = step(self._leaves, now, *answer)
                collected.append(kept)
            else:
                earlier = jax.tree.map(lambda *x: np.stack(x), *collected) if collected else None
                self._leaves, self._asked = last_step(self._leaves, now, *answer, earlier)
        self.rounds += 1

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

    def _mode(self, index: int) -> Mode:
        learns = index >= self._plan.warm
        return Mode(learns, random=not (learns or self._plan.begin.trained))

    def _stages_for(self, mode: Mode, following: Mode) -> Any:
        if (mode, following) not in self._stages:
            static = self._constants, self._structure, mode
            self._stages[mode, following] = (
                bound(_ask, *static),
                bound(_step, *static, donate_argnums=1),
                bound(_last_step, *static, following, donate_argnums=1),
            )
        return self._stages[mode, following]


_summarize = shelved(stages.summarize)


def _evaluated(seats: Any, spec: Any) -> Policy:
    return stages.evaluated(*seats)


def _afresh(constants: Any, loop: Loop, key: Array, first: Any) -> Loop:
    algo, env, _ = constants
    policy = algo.regime().behaviour(env, loop.state)
    collector = Collector.create(key, env, policy, algo.num_envs, first)
    return loop.replace(collector=collector, replay=loop.replay and loop.replay.cut())


def _keys(constants: Any, mode: Mode, now: Array) -> tuple[Array, Array]:
    """Return the key of the step `now`, which is `[round, time]`, and its round's for learning."""
    algo, _, key = constants
    key = jax.random.fold_in(stages.training_key(key), now[0])
    steps, keys = algo.regime().round_keys(key, mode.learns)
    return steps[now[1]], keys


def _request(constants: Any, mode: Mode, loop: Loop, now: Array, *known: Any) -> Any:
    algo, env, _ = constants
    policy = algo.regime().behaviour(env, loop.state, mode.random)
    return request(_keys(constants, mode, now)[0], env, loop.collector, policy, *known)


def _take(constants: Any, mode: Mode, loop: Loop, now: Array, decision: Any, outcomes: Any) -> Any:
    (algo, env, _), key = constants, _keys(constants, mode, now)[0]
    loop = loop.replace(collector=posted(loop.collector, env, outcomes))
    loop, kept = algo.regime().collect(env, key, loop, lambda *_: decision)
    return loop.replace(collector=emptied(loop.collector)), kept


def _ask(constants: Any, structure: Any, mode: Mode, leaves: Any, now: Array, *known: Any) -> Any:
    return _request(constants, mode, structure.unflatten(leaves), now, *known)


def _step(constants: Any, structure: Any, mode: Mode, leaves: Any, now: Array, *answer: Any) -> Any:
    """Take the host's answer in, and make the next step's request."""
    loop, kept = _take(constants, mode, structure.unflatten(leaves), now, *answer)
    return jax.tree.leaves(loop), _request(constants, mode, loop, now.at[1].add(1)), kept


def _last_step(
    constants: Any, structure: Any, mode: Mode, following: Mode, leaves: Any, now: Array, *rest: Any
) -> Any:
    """Like `_step`, with the round's learning before the request."""
    (algo, env, _), (*answer, earlier) = constants, rest
    loop, kept = _take(constants, mode, structure.unflatten(leaves), now, *answer)
    steps = jax.tree.map(lambda x: x[None], kept)
    if earlier is not None:
        steps = jax.tree.map(lambda *x: jnp.concatenate(x), earlier, steps)
    loop = algo.regime().end_round(env, _keys(constants, mode, now)[1], loop, steps)
    return jax.tree.leaves(loop), _request(constants, following, loop, jnp.array([now[0] + 1, 0]))
