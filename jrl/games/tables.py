"""One game at a time, moved on from Python, whether its rules are in JAX or not."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.envs import Env
from jrl.envs.env import is_on_host, source_state
from jrl.envs.games import pictures
from jrl.training.relay.playing import opened
from jrl.wrappers.lineup import batched, unbatched

_reset, _step = jax.jit(Env.reset), jax.jit(Env.step)


class Table:
    """A game in JAX. After its end, `state` is still that before the last move."""

    def __init__(self, game: Env) -> None:
        self.game = game
        self.state: Any = None

    def reset(self, key: Array) -> Any:
        obs, self.state = _reset(self.game, key)
        return jax.device_get(obs)

    def step(self, key: Array, action: Any) -> tuple[Any, np.ndarray, bool]:
        """Return the next observation, the seats' rewards, and whether the game is over."""
        step = _step(self.game, key, self.state, np.int32(action))
        self.state = self.state if step.done else step.state
        return jax.device_get(step.next_obs), np.asarray(step.reward), bool(step.done)

    def text(self, obs: Any) -> str:
        """Return what the mover may see."""
        return str(self.game.source.text(source_state(self.state).position))


class HostTable(Table):
    """A game in Python."""

    def __init__(self, game: Env, exchange: Any) -> None:
        super().__init__(game)
        self._exchange = exchange

    def reset(self, key: Array) -> Any:
        return unbatched(self._exchange.reset(key))

    def step(self, key: Array, action: Any) -> tuple[Any, np.ndarray, bool]:
        outcome = unbatched(
            self._exchange.pool.step(batched(jax.device_get(action)), np.ones(1, bool))
        )
        return outcome.next_obs, outcome.reward, bool(outcome.terminated or outcome.truncated)

    def text(self, obs: Any) -> str:
        return pictures.as_text(obs.get("observation", obs), self.game.spec.action.n)


@contextlib.contextmanager
def one_table(game: Env, key: Array) -> Iterator[Table]:
    if not is_on_host(game):
        yield Table(game)
        return
    with opened(game, 1, key) as exchange:
        yield HostTable(game, exchange)
