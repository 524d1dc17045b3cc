"""Whole episodes on host envs."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core import signals
from jrl.envs import Env
from jrl.envs.env import traceable
from jrl.regimes.parts.collector import Policy
from jrl.regimes.parts.episodes import FALLBACK_TIME_LIMIT, Episodes
from jrl.training.course import MOMENT_SECONDS, finished
from jrl.training.relay.exchange import (
    Exchange,
    Request,
    bound,
    emptied,
    open_here,
    posted,
    request,
)
from jrl.training.relay.line import fetching
from jrl.training.relay.scripts import Scripts
from jrl.training.reset_seeds import restarted

# More episodes than this are played in turns, since each env that is made takes time and memory.
SIDE_BY_SIDE = 16

Seating = Callable[[Any, Any], Policy]
"""`seating(seats, spec)` is the policy of a pytree of seats."""


class _Game(NamedTuple):
    """Episodes, and what their next step asks."""

    played: Episodes
    asked: Request
    is_over: Array
    players_key: Array


def play(
    seating: Seating,
    seats: Any,
    env: Env,
    key: Array,
    episodes: int,
    exchange: Exchange,
    watcher: Any = None,
    seeds: np.ndarray | None = None,
) -> Generator[Any, None, dict[str, Any]]:
    """Yield the watch before each step that the host takes, and return the report `[episodes]`."""
    scripts = Scripts(seats, env.spec, key)
    constants, line = (scripts.seats, traceable(env)), None if scripts else exchange.line
    stages = _begin, _ask, _overruled, _many_steps if line else _step
    begin, ask, overruled, step = (bound(each, constants, seating) for each in stages)
    turns = []
    for first in range(0, episodes, exchange.count):
        own = jax.random.fold_in(key, first)
        spare = np.arange(exchange.count) >= episodes - first
        given = None if seeds is None else np.resize(seeds[first:][: len(spare)], len(spare))
        game = begin(own, exchange.reset(own, given), spare, watcher, given)
        while not np.asarray(game.is_over):
            yield game.played.watch
            if scripts:
                seen = game.played.collector.obs, game.played.finished, game.asked.decision.action
                game = overruled(own, game, scripts.act(game.players_key, *seen))
            outcomes = exchange.step(game.asked, partial(ask, own, game))
            if line is None:
                game = step(own, game, outcomes)
                continue
            with line.open(time.monotonic() + MOMENT_SECONDS):
                game = jax.block_until_ready(step(own, game, outcomes, line.number))
        turns.append(game.played.report)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:episodes], *turns)


def metrics_of(
    seating: Seating,
    seats: Any,
    env: Env,
    key: Array,
    episodes: int,
    seeds: Any = None,
    watcher: Any = None,
) -> dict[str, Any]:
    """Play in this process, and return the report `[episodes]`."""
    # A vector env takes one seed, which is that of its first env.
    most = 1 if seeds is not None and env.source.terms.size > 1 else SIDE_BY_SIDE
    with opened(env, min(episodes, most), key, seeds) as exchange:
        return finished(play(seating, seats, env, key, episodes, exchange, watcher, seeds))


def pictures_of(
    seating: Seating, seats: Any, env: Env, key: Array, steps: int, seeds: Any = None
) -> list[Any]:
    """Return the picture before each of the first `steps` of an episode."""
    with opened(env, 1, key, seeds, env.source.drawing_factory()) as exchange:
        pool: Any = exchange.pool
        playing = play(seating, seats, env, key, 1, exchange, seeds=seeds)
        pictures = [np.array(pool.picture()) for _ in zip(range(steps), playing, strict=False)]
    if pictures[0].ndim != 3:
        raise ValueError(
            f"{env.name} cannot be drawn. Give the function that makes it an argument render_mode, "
            'which is "rgb_array" for drawing.'
        )
    return pictures


@contextlib.contextmanager
def opened(
    env: Env, count: int, key: Array, seeds: Any = None, factory: Any = None
) -> Iterator[Exchange]:
    """Yield envs in this process, which are closed before a signal takes effect."""
    # With seeds, not even what the envs' constructors draw may depend on the key.
    key = key if seeds is None else jax.random.key(0)
    with signals.delivered_after(), signals.held_back():
        exchange = Exchange(env, count, open_here, key, factory)
        with contextlib.closing(exchange):
            yield exchange


def _begin(
    constants: Any, seating: Seating, key: Array, first: Any, spare: Array, watcher: Any, seeds: Any
) -> _Game:
    seats, env = constants
    played = Episodes.begin(key, env, seating(seats, env.spec), len(spare), first, watcher)
    collector = restarted(played.collector, env, seeds, first)
    return _game(constants, seating, key, played.replace(collector=collector, finished=spare))


def _game(constants: Any, seating: Seating, key: Array, played: Episodes, *known: Any) -> _Game:
    seats, env = constants
    policy = seating(seats, env.spec)
    asked = request(played.step_key(key), env, played.collector, policy, *known)
    is_over = played.finished.all() | (played.time >= FALLBACK_TIME_LIMIT)
    players_key = played.collector.decide(played.step_key(key), lambda key, obs, carry: key)
    asked = asked._replace(calls=asked.calls * ~played.finished)
    return _Game(played, asked, is_over, players_key)


def _overruled(constants: Any, seating: Seating, key: Array, game: _Game, action: Any) -> _Game:
    return _game(constants, seating, key, game.played, game.asked.decision._replace(action=action))


def _ask(constants: Any, seating: Seating, key: Array, game: _Game, outcomes: Any) -> Request:
    return _game(constants, seating, key, game.played, game.asked.decision, outcomes).asked


def _step(constants: Any, seating: Seating, key: Array, game: _Game, outcomes: Any) -> _Game:
    """Take the host's answer in, and make the next step's request."""
    env = constants[1]
    played = game.played.replace(collector=posted(game.played.collector, env, outcomes))
    played = played.step(key, env, lambda *_: game.asked.decision)
    return _game(constants, seating, key, played.replace(collector=emptied(played.collector)))


def _many_steps(
    constants: Any, seating: Seating, key: Array, game: _Game, outcomes: Any, line: Array
) -> _Game:
    def take(game: _Game, outcome: Any) -> _Game:
        return _step(constants, seating, key, game, [outcome])

    def asking(game: _Game) -> Any:
        return game.asked, ~game.is_over, True

    return fetching(line, [(lambda _: True, take)], asking, game, outcomes[0])
