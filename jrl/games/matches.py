"""Every player of a game against every other."""

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.inputs import as_int, as_key, as_switch, strong_types
from jrl.core.programs import shelved
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.games.players import asked, game_of, player_of
from jrl.games.standings import Tournament
from jrl.games.tables import one_table
from jrl.regimes.parts.episodes import as_episodes
from jrl.training.opponents import memory_of
from jrl.wrappers.base import select
from jrl.wrappers.lineup import Rival

# Games that are played side by side.
_AT_ONCE = 128


def tournament(
    players: Mapping[str, Any],
    game: Any = None,
    *,
    key: Array,
    games: int = 200,
    opening: int | None = None,
    simulations: int | None = None,
    sample: bool = False,
) -> Tournament:
    """Play each pair in a game for two. Each deal and opening is played from both seats.

    Args:
        players: By label: runs, functions `(key, obs) -> action`, `"random"` or `"lookahead"`.
        game: Left out, it is that of the first run.
        key: The source of all randomness.
        games: Those of each pair, rounded up to an even number.
        opening: The first moves, which are made at random, since two greedy players would else
            repeat one game. Left out, they are 2 if nothing is hidden, and otherwise none.
        simulations: Those of each AlphaZero's search, as in `best_move`.
        sample: Runs draw their actions as in training. A mixed strategy always does.
    """
    if not isinstance(players, Mapping) or len(players) < 2:
        raise ValueError("players must be a dict with a label for each of two or more.")
    game, key = strong_types(game_of(game, players.values())), as_key(key)
    if game.spec.seats != 2:
        raise ValueError(f"A tournament is for two seats, but {game.name} has {game.spec.seats}.")
    count, sample = -(-as_episodes(games, "games") // 2), as_switch(sample, "sample")
    is_open = getattr(game.source, "perfect_information", False)
    opening = 2 * is_open if opening is None else as_int(opening, "opening", minimum=0)
    rivals = {str(k): player_of(x, game, simulations, sample) for k, x in players.items()}
    memory = max(memory_of(rival, game) for rival in rivals.values())
    play = _on_host if is_on_host(game) else _in_jax
    returns = {
        pair: play([rivals[name] for name in pair], game, key, count, opening, memory)
        for pair in itertools.permutations(rivals, 2)
    }
    return Tournament(game.name, returns)


def _in_jax(pair: Any, game: Env, key: Array, count: int, opening: int, memory: int) -> np.ndarray:
    """Return `[count, 2]`, the returns by seat. The host asks each player for all games at once."""
    size, returns = min(count, _AT_ONCE), []
    for first in range(0, count, size):
        beginning, moving = jax.random.split(jax.random.fold_in(key, first))
        now = _begin(game, jax.random.split(beginning, size), memory=memory)
        for time in itertools.count():
            going, seats = ~np.asarray(now["is_over"]), np.asarray(now["obs"]["seat"])
            if not going.any():
                break
            keys = jax.random.split(jax.random.fold_in(moving, time), (2, size))
            actions, memories = jnp.zeros(size, jnp.int32), now["memories"]
            for seat in np.unique(seats[going]):
                player = Rival() if time < opening else pair[seat]
                own, kept = _ask(player, game, keys[0], now["obs"], now["state"], memories[:, seat])
                actions = jnp.where(seats == seat, own, actions)
                memories = memories.at[:, seat].set(
                    jnp.where((seats == seat)[:, None], kept, memories[:, seat])
                )
            now = _move(game, keys[1], now | {"memories": memories}, actions)
        returns.append(now["returns"])
    return np.concatenate(returns)[:count]


@shelved
def _begin(game: Env, keys: Array, *, memory: int) -> dict[str, Any]:
    (obs, state), blank = jax.vmap(game.reset)(keys), partial(jnp.zeros, dtype=jnp.float32)
    now = {"obs": obs, "state": state, "is_over": jnp.zeros(len(keys), bool)}
    return now | {"returns": blank((len(keys), 2)), "memories": blank((len(keys), 2, memory))}


@shelved
def _ask(player: Rival, game: Env, keys: Array, obs: Any, state: Any, memory: Array) -> Any:
    return jax.vmap(partial(asked, player, game))(keys, obs, state, memory)


@shelved
def _move(game: Env, keys: Array, now: dict[str, Any], actions: Array) -> dict[str, Any]:
    step = jax.vmap(game.step)(keys, now["state"], actions)
    after = {"obs": step.obs, "state": step.state, "is_over": step.done}
    return jax.vmap(select)(
        now["is_over"], now, now | after | {"returns": now["returns"] + step.reward}
    )


def _on_host(pair: Any, game: Env, key: Array, count: int, opening: int, memory: int) -> np.ndarray:
    returns = np.zeros((count, 2), np.float32)
    with one_table(game, key) as table:
        for number in range(count):
            obs = table.reset(own := jax.random.fold_in(key, number))
            memories = [jnp.zeros(memory, jnp.float32)] * 2
            for time in itertools.count():
                seat, moving = int(obs["seat"]), jax.random.fold_in(own, time)
                player = Rival() if time < opening else pair[seat]
                action, memories[seat] = asked(player, game, moving, obs, None, memories[seat])
                obs, rewards, is_over = table.step(moving, action)
                returns[number] += rewards
                if is_over:
                    break
    return returns
