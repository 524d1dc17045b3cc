"""A data set from play."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.core.inputs import as_int, as_key
from jrl.core.programs import shelved
from jrl.data import Dataset
from jrl.data.log import bytes_of_row, check_size
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import WATCH, Episodes
from jrl.spaces import Spec, zeros
from jrl.spaces.conforming import clip
from jrl.training.players import Player, policy_of_seats, seat
from jrl.training.relay.exchange import check_not_traced
from jrl.training.relay.playing import SIDE_BY_SIDE, opened, play
from jrl.transition import Transition

# One env plays for each of so many steps, up to so many envs, so that little is played in vain.
_STEPS_OF_AN_ENV, _MOST_ENVS = 1_000, 64
# The steps of an env in JAX that are fetched at once.
_STRETCH = 64


def collect(
    player: Player | dict[str, Player],
    *,
    key: Array,
    steps: int,
    env: Any = None,
    sample: bool = False,
) -> Dataset:
    """Play `steps` transitions, and return them as a data set. Only its last episode is cut short.

    Args:
        player: A run, `"random"` or a function `(key, obs) -> action`. For a team, it may be a
            dict with one for each group.
        key: The source of all randomness.
        steps: The number of transitions.
        env: The environment. Left out, it is the run's.
        sample: A run draws its actions as it does in training, which gives more varied data.
    """
    (seats, env), key = seat(player, env, sample), as_key(key)
    left = as_int(steps, "steps", minimum=1)
    check_size("that data set", left, bytes_of_row(jax.tree.leaves(_Latest.blank(env.spec, 1))))
    count = min(-(-left // _STEPS_OF_AN_ENV), SIDE_BY_SIDE if is_on_host(env) else _MOST_ENVS)
    parts = []
    with closing((_on_host if is_on_host(env) else _in_jax)(seats, env, key, count)) as turns:
        while left:
            parts.append(_first_steps(next(turns), left))
            left -= len(parts[-1].terminated)
    rows = jax.tree.map(lambda *x: np.concatenate(x), *parts)
    columns = rows.obs, rows.action, rows.reward, rows.terminated, rows.truncated
    return Dataset.from_arrays(*columns, next_obs=rows.next_obs, spec=env.spec)


class _Latest(struct.PyTreeNode):
    """A watch of `Episodes`: the last step, and whether it was one of each episode's own."""

    step: Transition
    counts: Array

    @classmethod
    def blank(cls, spec: Spec, count: int) -> Self:
        obs, action, reward = zeros((spec.observation, spec.action, spec.reward), count)
        never = jnp.zeros(count, bool)
        return cls(Transition(obs, action, reward, obs, never, never), never)

    @classmethod
    def begin(cls, spec: Spec, collector: Collector) -> Self:
        return cls.blank(spec, len(collector.ended))

    def after(self, spec: Spec, step: Transition, time: Array, finished: Array) -> Self:
        step = step.replace(action=clip(step.action, spec.action), extras=None, info=None)
        return type(self)(
            jax.tree.map(lambda x, like: x.astype(like.dtype), step, self.step), ~finished
        )


_WATCHER = jax.tree_util.Partial(_Latest.begin)


def _first_steps(stretches: Iterator[_Latest], most: int) -> Transition:
    """Return the first steps of episodes that are played side by side, one after another.

    They come in the order of their envs. In that of their ends, the short would be favoured.
    """
    played = []
    lengths: Any = 0
    for stretch in stretches:
        played.append(stretch)
        lengths = lengths + stretch.counts.sum(axis=0)
        going = stretch.counts[-1]
        if going.any() and np.cumsum(lengths)[going.argmax()] >= most:
            break
    whole = jax.tree.map(lambda *x: np.concatenate(x), *played)
    envs, times = (x[:most] for x in np.nonzero(whole.counts.T))
    rows = jax.tree.map(lambda x: x[times, envs], whole.step)
    ends = rows.truncated | (np.diff(envs, append=-1) != 0)
    return rows.replace(truncated=ends & ~rows.terminated)


def _in_jax(seats: Any, env: Env, key: Array, count: int) -> Any:
    def stretches(key: Array) -> Iterator[_Latest]:
        played, over = _begin(seats, env, key, count=count), False
        while not over:
            played, over, stretch = _play(seats, env, key, played)
            yield jax.device_get(stretch)

    return (stretches(jax.random.fold_in(key, turn)) for turn in itertools.count())


@shelved
def _begin(seats: Any, env: Env, key: Array, *, count: int) -> Episodes:
    return Episodes.begin(key, env, policy_of_seats(seats, env.spec), count, watcher=_WATCHER)


@shelved
def _play(seats: Any, env: Env, key: Array, played: Episodes) -> Any:
    def step(played: Episodes, _: None) -> tuple[Episodes, _Latest]:
        played = played.step(key, env, policy_of_seats(seats, env.spec))
        return played, played.watch

    played, stretch = jax.lax.scan(step, played, length=_STRETCH)
    return played, played.over(env), stretch


def _on_host(seats: Any, env: Env, key: Array, count: int) -> Any:
    def stretches(key: Array, exchange: Any) -> Iterator[_Latest]:
        playing = play(policy_of_seats, seats, env, key, exchange.count, exchange, _WATCHER)
        next(playing)
        while True:
            try:
                yield _as_stretch(next(playing))
            except StopIteration as end:
                yield _as_stretch(end.value[WATCH])
                return

    check_not_traced(env, (seats, key))
    with opened(env, count, key) as exchange:
        for turn in itertools.count():
            yield stretches(jax.random.fold_in(key, turn), exchange)


def _as_stretch(latest: _Latest) -> _Latest:
    return jax.tree.map(lambda x: np.array(x)[None], latest)
