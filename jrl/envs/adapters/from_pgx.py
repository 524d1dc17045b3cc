"""pgx's games, with seats in place of its players' numbers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pgx
from jax import Array

from jrl.core.inputs import match_name
from jrl.envs.games import pictures
from jrl.envs.games.game import Game

_OPEN = (
    "2048", "animal_shogi", "backgammon", "chess", "connect_four", "gardner_chess", "go_9x9",
    "go_19x19", "hex", "othello", "shogi", "tic_tac_toe",
)  # fmt: skip
_SQUARE = "go_9x9", "go_19x19", "othello", "tic_tac_toe"
_CHESS, _PIECES = ("chess", "gardner_chess"), np.array([*"PNBRQKpnbrqk"])


class Position(NamedTuple):
    """pgx's state, and the player who began. pgx draws that one, and it has seat 0."""

    state: Any
    first: Array


class FromPgx(Game):
    """An env of your own with pgx's interface says `perfect_information = True` to be searched."""

    def __init__(self, env: Any) -> None:
        self.env, self.seats, self.keywords = env, env.num_players, dict[str, Any]()
        self._id = env.id if type(env).__module__.startswith("pgx.") else None
        self.perfect_information = getattr(env, "perfect_information", self._id in _OPEN)

    @property
    def name(self) -> str:
        return f"pgx/{self._id}" if self._id else type(self.env).__name__

    def begin(self, key: Array) -> Position:
        with jax.numpy_rank_promotion("allow"):
            state = self.env.init(key)
        return Position(state, state.current_player)

    def move(self, key: Array, position: Position, action: Array) -> tuple[Any, Array, Array]:
        with jax.numpy_rank_promotion("allow"):
            state = self.env.step(position.state, action, key)
        rewards = state.rewards[(position.first + jnp.arange(self.seats)) % self.seats]
        return Position(state, position.first), rewards, state.terminated | state.truncated

    def turn(self, position: Position) -> Array:
        return (position.state.current_player - position.first) % self.seats

    def observe(self, position: Position) -> Array:
        return position.state.observation

    def legal(self, position: Position) -> Array:
        return position.state.legal_action_mask

    def symmetries(self, observation: Array, per_action: Array) -> list[tuple[Any, Array]]:
        if self._id == "connect_four":
            return [(observation, per_action), (observation[:, ::-1], per_action[::-1])]
        if self._id not in (*_SQUARE, "hex"):
            return [(observation, per_action)]
        # The actions are the cells, and then any pass or swap.
        side = len(observation)
        cells, rest = per_action[: side**2].reshape(side, side), per_action[side**2 :]
        views = [(observation, cells)]
        views += [(observation.swapaxes(0, 1), cells.T)] * (self._id in _SQUARE)
        return [
            (jnp.rot90(seen, turns), jnp.append(jnp.rot90(each, turns).ravel(), rest))
            for seen, each in views
            for turns in range(0, 4, 1 if self._id in _SQUARE else 2)
        ]

    def text(self, position: Position) -> str:
        if self._id not in _CHESS:
            return super().text(position)
        planes = np.asarray(self.observe(position))[..., : len(_PIECES)]
        return pictures.as_grid(np.where(planes.any(-1), _PIECES[planes.argmax(-1)], ".").tolist())

    def picture(self, position: Position) -> np.ndarray:
        if self._id in _CHESS:
            return pictures.of_text(self.text(position))
        return super().picture(position)


def names() -> list[str]:
    """MinAtar's are no games of turns, and gymnax has them."""
    return [name for name in pgx.available_envs() if not name.startswith("minatar")]


def construct(name: str, changes: dict[str, Any]) -> tuple[FromPgx, dict[str, Any]]:
    """Return the source, and the keywords that it took."""
    return FromPgx(pgx.make(match_name(name, names(), "game of pgx"))), {}


def from_object(env: Any) -> FromPgx:
    return FromPgx(env)
