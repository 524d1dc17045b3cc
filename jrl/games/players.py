"""The players of a game outside training, among whom a run may search."""

from typing import Any

import jax
from flax import struct
from jax import Array

from jrl.algorithms import AlphaZero
from jrl.algorithms.games.search import check_searchable
from jrl.core.inputs import as_int
from jrl.envs import Env, make
from jrl.envs.env import is_on_host, source_state
from jrl.training import Run
from jrl.training.opponents import rival_of
from jrl.training.run import check_single
from jrl.wrappers.lineup import Rival, Turn, batched
from jrl.wrappers.seating import for_one_seat, unseated, without_seat

MAX_SIMULATIONS = 100_000


class Searcher(Rival):
    """An AlphaZero's greedy search."""

    algo: Any
    state: Any
    simulations: int = struct.field(pytree_node=False)

    def act(self, key: Array, turn: Turn, memory: Array, member: Array) -> tuple[Any, Array]:
        positions = batched(turn.position)
        found = self.algo.searched(key, self.state, turn.game, positions, False, self.simulations)
        return found.action[0], memory


def game_of(game: Any, players: Any) -> Env:
    """Return `game` with a move at each step. Left out, it is that of the first run."""
    if game is None:
        game = next((each.env for each in players if isinstance(each, Run)), None)
        if game is None:
            raise ValueError("No player is a run, so name the game.")
    return unseated(make(game))


def player_of(player: Any, game: Env, simulations: Any = None, sample: bool = False) -> Rival:
    """Return a run, a function or a name as a player. None is an AlphaZero's own `simulations`."""
    if isinstance(player, Run):
        check_single(player)
    rival: Any = rival_of(player, game, sample=sample)
    if not (isinstance(player, Run) and isinstance(player.algo, AlphaZero)):
        return rival
    count = player.algo.simulations if simulations is None else as_simulations(simulations)
    if count:
        check_searchable(game.source, game.name)
    return Searcher(rival.seat.algo, rival.seat.state, count) if count else rival


def as_simulations(value: Any) -> int:
    return as_int(value, "simulations", minimum=0, limit=MAX_SIMULATIONS)


def turn_of(game: Env, obs: Any, state: Any = None) -> Turn:
    """Return what a player is asked about, from one observation of the game and its state."""
    spec = for_one_seat(game.spec)
    if is_on_host(game):
        return Turn(spec, without_seat(obs))
    return Turn(spec, without_seat(obs), "", game.source, source_state(state).position)


@jax.jit
def asked(player: Rival, game: Env, key: Array, obs: Any, state: Any, memory: Array) -> Any:
    """Return one player's action, and its memory."""
    return player.act(key, turn_of(game, obs, state), memory, jax.numpy.int32(0))
