"""The rules of a turn-based game, as pure functions of a position."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.envs.games import pictures
from jrl.spaces import Box, Discrete

# Under this key, a game's observation has the number of the seat that is to move.
SEAT = "seat"


class GameParams(struct.PyTreeNode):
    """A game that lasts for `max_steps_in_episode` moves is cut."""

    max_steps_in_episode: int


class GameState(struct.PyTreeNode):
    """A position, and the moves that led to it."""

    time: Array
    position: Any


class Game:
    """Subclass it, and write `begin`, `move`, `turn`, `observe` and `legal` in JAX.

    A position is any pytree of arrays. As an env, a game takes one move at each step. It shows the
    mover's `"observation"`, `"action_mask"` and `"seat"`, and pays a reward to each seat.

    Attributes:
        seats: The number of players. Seat 0 is the first of them.
        perfect_information: Every player may know the whole position, which a search needs.
        max_moves: A game is cut after so many.
        stake: The most that one player can win from another. An illegal move ends the game, and
            costs that much.
        action_names: What `jrl play` shows and takes, beside the actions' numbers.
    """

    seats = 2
    perfect_information = False
    max_moves = 10_000
    stake = 1.0
    action_names: tuple[str, ...] = ()
    channels_first = False

    @property
    def name(self) -> str:
        """The game's name in messages and results."""
        return type(self).__name__

    def begin(self, key: Array) -> Any:
        """Return a first position."""
        raise NotImplementedError

    def move(self, key: Array, position: Any, action: Array) -> tuple[Any, Array, Array]:
        """Return the position after a legal `action`, rewards `[seats]`, and whether it is over."""
        raise NotImplementedError

    def turn(self, position: Any) -> Array:
        """Return the seat that is to move."""
        raise NotImplementedError

    def observe(self, position: Any) -> Any:
        """Return what the mover knows. A board is `[height, width, planes]`, with its own first."""
        raise NotImplementedError

    def legal(self, position: Any) -> Array:
        """Return `[actions]`, which of them the mover may take."""
        raise NotImplementedError

    def symmetries(self, observation: Any, per_action: Array) -> list[tuple[Any, Array]]:
        """Optional: return all equivalent views, each with `per_action` in its order of actions."""
        return [(observation, per_action)]

    def deals(self) -> tuple[Any, Any] | None:
        """Optional, for `exploitability`: return all first positions `[deals]`, with chances."""
        return None

    def text(self, position: Any) -> str:
        """Optional: return what a person who is to move may see."""
        return pictures.as_text(self.observe(position), len(self.legal(position)))

    def picture(self, position: Any) -> np.ndarray:
        """Optional: return uint8 `[height, width, 3]`."""
        seen = self.observe(position)
        if pictures.is_board(seen):
            return pictures.of_board(seen, int(self.turn(position)))
        return pictures.of_text(self.text(position))

    def view(self, position: Any) -> dict[str, Any]:
        """Return what a policy gets: the `"observation"` and the `"action_mask"`."""
        mask = jnp.asarray(self.legal(position), bool)
        return {"observation": self.observe(position), "action_mask": mask}

    def played(self, key: Array, position: Any, action: Array) -> tuple[Any, Array, Array]:
        """Return what `move` does in fixed types, or the forfeit of an illegal `action`."""
        after, rewards, is_over = self.move(key, position, action)
        after = jax.tree.map(lambda x, old: jnp.asarray(x, jnp.asarray(old).dtype), after, position)
        if jnp.shape(rewards := jnp.asarray(rewards, jnp.float32)) != (self.seats,):
            raise ValueError(
                f"{self.name}.move must give a reward for each of {self.seats} seats, and not "
                f"shape {rewards.shape}."
            )
        legal = self.legal(position)
        is_legal = jnp.any(jnp.logical_and(legal, jnp.arange(len(legal)) == action))
        lost = jnp.where(jnp.arange(self.seats) == self.turn(position), 1 - self.seats, 1)
        rewards = jnp.where(is_legal, rewards, jnp.float32(self.stake) * lost)
        return after, rewards, jnp.logical_or(is_over, ~is_legal)

    # The rest is gymnax's interface, by which `jrl.make` takes a game.

    @property
    def default_params(self) -> GameParams:
        """The move limit."""
        return GameParams(self.max_moves)

    def reset(self, key: Array, params: Any) -> tuple[Any, GameState]:
        """Begin a game."""
        position = jax.tree.map(jnp.asarray, self.begin(key))
        return self._shown(position), GameState(jnp.int32(0), position)

    def step(self, key: Array, state: GameState, action: Array, params: GameParams) -> Any:
        """Make one move, and begin another game if that ends this one."""
        moving, beginning = jax.random.split(key)
        position, rewards, terminated = self.played(moving, state.position, action)
        truncated = ~terminated & (state.time + 1 >= params.max_steps_in_episode)
        both = self.reset(beginning, params)[1], GameState(state.time + 1, position)
        state = jax.tree.map(lambda *x: jnp.where(terminated | truncated, *x), *both)
        info = {"final_observation": self._shown(position)}
        return self._shown(state.position), state, rewards, terminated, truncated, info

    def action_space(self, params: Any) -> Any:
        """Return the actions, which `legal` counts."""
        return Discrete(self.observation_space(params)["action_mask"].shape[0])

    def observation_space(self, params: Any) -> Any:
        """Return the spaces of a view, and of the seat."""

        def box(x: Any) -> Box:
            ends = (0, 1) if x.dtype == bool else (-np.inf, np.inf)
            low, high = (np.full(x.shape, end, np.float32) for end in ends)
            return Box(low, high, x.shape, x.dtype)

        shapes = jax.eval_shape(
            lambda: self.view(self.reset(jax.random.key(0), params)[1].position)
        )
        return jax.tree.map(box, shapes) | {SEAT: Discrete(self.seats)}

    def draw(self, state: GameState, params: Any) -> np.ndarray:
        """Return the position's `picture`."""
        return self.picture(jax.tree.map(jnp.asarray, state.position))

    def _shown(self, position: Any) -> dict[str, Any]:
        return self.view(position) | {SEAT: jnp.asarray(self.turn(position), jnp.int32)}
