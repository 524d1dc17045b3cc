"""Kuhn poker as a turn-based team env, and the exact exploitability of a policy for it."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

__all__ = ["exploitability"]

PASS, BET, WAIT = range(3)
PLAYERS = ("first", "second")
DEALS = np.array(list(itertools.permutations(range(3), 2)), np.int32)

# A node is the betting so far: 0 none, 1 a pass, 2 a bet, 3 a pass and then a bet.
TURN = np.array([0, 1, 1, 0], np.int32)
# By node and move: the next node, or -1 where the hand ends.
NEXT = np.array([[1, 2], [-1, 3], [-1, -1], [-1, -1]], np.int32)
# The first player's winnings: what a fold gives, plus what the higher card takes.
FOLD = np.array([[0, 0], [0, 0], [1, 0], [-1, 0]], np.float32)
STAKE = np.array([[0, 0], [1, 0], [0, 2], [0, 2]], np.float32)


@struct.dataclass
class State(environment.EnvState):
    cards: Array
    node: Array


class KuhnPoker(environment.Environment[State, environment.EnvParams]):
    """Each player antes 1 and sees one of three cards, then passes (or folds) or bets (or calls).

    A player observes its card and the node, one-hot. The idle player may only wait.
    """

    name = "kuhn_poker"
    cooperative = False

    @property
    def groups(self) -> dict[str, int]:
        return dict.fromkeys(PLAYERS, 1)

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=4)

    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        state = State(time=0, cards=jax.random.choice(key, DEALS), node=jnp.int32(0))
        return self.get_obs(state), state

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        chosen = jnp.concatenate([action[player] for player in PLAYERS])
        move = (chosen[jnp.asarray(TURN)[state.node]] == BET).astype(jnp.int32)
        node, fold, stake = (jnp.asarray(table)[state.node, move] for table in (NEXT, FOLD, STAKE))
        won = fold + stake * jnp.sign(state.cards[0] - state.cards[1])
        state = state.replace(time=state.time + 1, node=jnp.where(node < 0, state.node, node))
        return self.get_obs(state), state, {"first": won[None], "second": -won[None]}, node < 0, {}

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Any:
        def view(seat: int) -> dict[str, Array]:
            seen = jax.nn.one_hot(state.cards[seat], 3), jax.nn.one_hot(state.node, 4)
            moving = jnp.asarray(TURN)[state.node] == seat
            mask = jnp.stack([moving, moving, ~moving])
            return {"observation": jnp.concatenate(seen)[None], "action_mask": mask[None]}

        return {"agents": {player: view(seat) for seat, player in enumerate(PLAYERS)}}

    def action_space(self, params: Any) -> Any:
        return spaces.Dict(dict.fromkeys(PLAYERS, spaces.Discrete(3)))

    def observation_space(self, params: Any) -> Any:
        view = {"observation": spaces.Box(0, 1, (7,)), "action_mask": spaces.Box(0, 1, (3,), bool)}
        return spaces.Dict({"agents": spaces.Dict(dict.fromkeys(PLAYERS, spaces.Dict(view)))})


def exploitability(policy: Callable[[Any], dict[str, Any]]) -> float:
    """Return what a best response wins a hand from `policy`, averaged over the two seats.

    It is 0 at an equilibrium. `policy` maps a batch of observations to each player's actions
    `[batch, 1]`, or to the probabilities of its actions `[batch, 1, 3]`.
    """
    nodes, cards = jnp.divmod(jnp.arange(12), 3)
    states = State(time=np.zeros(12), cards=jnp.stack([cards, cards], axis=1), node=nodes)
    answers = policy(jax.vmap(KuhnPoker().get_obs)(states))
    chosen = np.stack([np.asarray(answers[player])[:, 0] for player in PLAYERS])
    chance = chosen[..., BET] if chosen.ndim == 3 else chosen == BET
    bets = chance[TURN[nodes], np.arange(12)].reshape(4, 3).astype(np.float64)
    reach = np.full(len(DEALS), 1 / len(DEALS))
    return float(np.mean([_best_response(bets, seat, 0, reach).sum() for seat in (0, 1)]))


def _best_response(bets: np.ndarray, seat: int, node: int, reach: np.ndarray) -> np.ndarray:
    """Return `seat`'s winnings from `node` on, for each deal, weighted by the chance `reach`."""
    cards, responding = DEALS[:, TURN[node]], TURN[node] == seat
    values = []
    for move, chance in (PASS, 1 - bets[node, cards]), (BET, bets[node, cards]):
        onward = reach if responding else reach * chance
        if NEXT[node, move] >= 0:
            values.append(_best_response(bets, seat, NEXT[node, move], onward))
        else:
            won = FOLD[node, move] + STAKE[node, move] * np.sign(DEALS[:, 0] - DEALS[:, 1])
            values.append(onward * (-won if seat else won))
    if not responding:
        return values[PASS] + values[BET]
    # The responder sees only its own card, so it makes one choice for all deals that give it.
    betting_pays = np.bincount(cards, values[BET] - values[PASS]) > 0
    return np.where(betting_pays[cards], values[BET], values[PASS])
