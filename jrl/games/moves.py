"""A run's move in a given position."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.algorithms import AlphaZero
from jrl.core.inputs import as_int, as_key
from jrl.core.programs import shelved
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.games.players import as_simulations, game_of, player_of, turn_of
from jrl.training import Run
from jrl.training.opponents import memory_of
from jrl.training.run import check_single
from jrl.wrappers.base import select
from jrl.wrappers.lineup import Rival

# Positions that are searched side by side. More would wait for the deepest, and leave the cache.
_AT_ONCE = 16
_ILLEGAL, _OVER = 1, 2


def best_move(
    run: Run, moves: Any = (), *, simulations: int | None = None, key: Array | None = None
) -> Any:
    """Return the run's action after `moves`, or a list of actions for a list of such lists.

    Args:
        run: One that was trained on a game in JAX.
        moves: The actions of all players from the start, counted from 0.
        simulations: Those of an AlphaZero's search, by default as in its training. With 0, the
            network chooses alone, as any other algorithm's does.
        key: For the game's chance, and the draws of a mixed strategy.
    """
    check_single(run)
    game, key = game_of(None, [run]), jax.random.key(0) if key is None else as_key(key)
    if is_on_host(game):
        raise ValueError(f"{game.name} steps in Python. Step it yourself, and ask run.algo.act.")
    if (
        simulations is not None
        and as_simulations(simulations)
        and not isinstance(run.algo, AlphaZero)
    ):
        raise ValueError(
            f"Only AlphaZero searches. For {type(run.algo).__name__}, leave simulations out."
        )
    is_many = any(np.ndim(each) for each in moves)
    lines = [
        [as_int(x, "A move", minimum=0) for x in line] for line in (moves if is_many else [moves])
    ]
    player, actions = player_of(run, game, simulations), list[int]()
    # Padded to a few shapes, so that a loop over positions compiles only once or twice.
    width, count = -(-max(1, *map(len, lines)) // 64) * 64, _AT_ONCE if is_many else 1
    for first in range(0, len(lines), count):
        chunk = [lines[min(row, len(lines) - 1)] for row in range(first, first + count)]
        padded = np.array([line + [-1] * (width - len(line)) for line in chunk], np.int32)
        keys = jax.random.split(jax.random.fold_in(key, first), count)
        chosen, faults = jax.device_get(
            _answers(player, game, keys, padded, memory=memory_of(player, game))
        )
        for row, place in np.argwhere(faults)[:1]:
            fault = "is not legal" if faults[row, place] == _ILLEGAL else "ends the game"
            raise ValueError(f"In {chunk[row]}, move {chunk[row][place]} at index {place} {fault}.")
        actions += chosen.tolist()
    return actions[: len(lines)] if is_many else actions[0]


@shelved
def _answers(player: Rival, game: Env, keys: Array, lines: Array, *, memory: int) -> Any:
    return jax.vmap(partial(_answer, player, game, memory))(keys, lines)


def _answer(player: Rival, game: Env, memory: int, key: Array, line: Array) -> tuple[Array, Array]:
    """Return the action, and the fault of each move. A memory sees its seat's earlier turns."""

    def act(key: Array, obs: Any, state: Any, memories: Array) -> tuple[Array, Array]:
        action, own = player.act(
            key, turn_of(game, obs, state), memories[obs["seat"]], jnp.int32(0)
        )
        return action, memories.at[obs["seat"]].set(own)

    def move(now: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
        (obs, state, memories), (key, action) = now, inputs
        step, legal = game.step(key, state, action), obs["action_mask"]
        is_legal = (action < len(legal)) & legal[action]
        after = step.obs, step.state, act(key, *now)[1] if memory else memories
        fault = jnp.where(is_legal, _OVER * step.done, _ILLEGAL)
        return select(action >= 0, after, now), fault * (action >= 0)

    keys = jax.random.split(key, len(line) + 2)
    start = *game.reset(keys[0]), jnp.zeros((game.spec.seats, memory), jnp.float32)
    end, faults = jax.lax.scan(move, start, (keys[2:], line))
    return act(keys[1], *end)[0], faults
