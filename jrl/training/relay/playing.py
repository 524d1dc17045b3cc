"""Whole episodes on host envs."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core import signals
from jrl.envs import Env
from jrl.envs.env import traceable
from jrl.regimes.parts.collector import Policy
from jrl.regimes.parts.episodes import FALLBACK_TIME_LIMIT, Episodes
from jrl.training.course import finished
from jrl.training.relay.exchange import Exchange, bound, emptied, open_here, posted, request

# More episodes than this are played in turns, since each env that is made takes time and memory.
SIDE_BY_SIDE = 16

Seating = Callable[[Any, Any], Policy]
"""`seating(seats, spec)` is the policy of a pytree of seats."""


def play(
    seating: Seating, seats: Any, env: Env, key: Array, episodes: int, exchange: Exchange
) -> Generator[None, None, dict[str, Any]]:
    """Yield before each step, and return the metrics `[episodes]`."""
    begin, ask, take = (bound(f, (seats, traceable(env)), seating) for f in (_begin, _ask, _take))
    turns = []
    for first in range(0, episodes, exchange.count):
        own = jax.random.fold_in(key, first)
        played = begin(own, exchange.reset(own), np.arange(exchange.count) >= episodes - first)
        for _ in range(FALLBACK_TIME_LIMIT):
            if np.asarray(played.finished).all():
                break
            yield
            played = take(own, played, *exchange.step(partial(ask, own, played)))
        turns.append(played.metrics)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[:episodes], *turns)


def metrics_of(seating: Seating, seats: Any, env: Env, key: Array, episodes: int) -> dict[str, Any]:
    """Play in this process, and return the metrics `[episodes]`."""
    with _here(env, min(episodes, SIDE_BY_SIDE), key) as exchange:
        return finished(play(seating, seats, env, key, episodes, exchange))


def pictures_of(seating: Seating, seats: Any, env: Env, key: Array, steps: int) -> list[Any]:
    """Return the picture before each of the first `steps` of an episode."""
    with _here(env, 1, key, env.source.drawing_factory()) as exchange:
        pool: Any = exchange.pool
        episode = zip(range(steps), play(seating, seats, env, key, 1, exchange), strict=False)
        pictures = [np.array(pool.picture()) for _ in episode]
    if pictures[0].ndim != 3:
        raise ValueError(
            f"{env.name} cannot be drawn. Give the function that makes it an argument render_mode, "
            'which is "rgb_array" for drawing.'
        )
    return pictures


@contextlib.contextmanager
def _here(env: Env, count: int, key: Array, factory: Any = None) -> Iterator[Exchange]:
    """Yield envs in this process, which are closed before a signal takes effect."""
    with signals.delivered_after(), signals.held_back():
        exchange = Exchange(env, count, open_here, key, factory)
        with contextlib.closing(exchange):
            yield exchange


def _begin(constants: Any, seating: Seating, key: Array, first: Any, spare: Array) -> Episodes:
    seats, env = constants
    played = Episodes.begin(key, env, seating(seats, env.spec), len(spare), first)
    return played.replace(finished=spare)


def _ask(constants: Any, seating: Seating, key: Array, played: Episodes, *known: Any) -> Any:
    seats, env = constants
    policy = seating(seats, env.spec)
    decision, actions, calls = request(played.step_key(key), env, played.collector, policy, *known)
    return decision, actions, calls * ~played.finished


def _take(
    constants: Any, _: Seating, key: Array, played: Episodes, decision: Any, outcomes: Any
) -> Any:
    env = constants[1]
    played = played.replace(collector=posted(played.collector, env, outcomes))
    played = played.step(key, env, lambda *_: decision)
    return played.replace(collector=emptied(played.collector))
