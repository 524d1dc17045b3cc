"""The exact exploitability of a policy for the env `"kuhn_poker"`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.envs.builtin.kuhn_poker import (
    BET,
    DEALS,
    FOLD,
    NEXT,
    PASS,
    PLAYERS,
    STAKE,
    TURN,
    KuhnPoker,
    State,
)

__all__ = ["exploitability"]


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
