"""Leduc poker, by OpenSpiel's rules."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.envs.games.game import Game

FOLD, CALL, RAISE = range(3)
# The ranks of the two players' cards and of the public one, from a pack with two of each.
DEALS = np.array(list(itertools.permutations(range(6), 3)), np.int32) // 2


class Hand(NamedTuple):
    """`bets` `[2, 4]` has each round's actions so far, and `FOLD` where there is none yet."""

    cards: Array
    bets: Array
    round: Array
    pot: Array


class LeducPoker(Game):
    """Each player antes 1 and sees a card. After a round of betting, a public card brings another.

    A round has at most two raises, of 2 in the first and 4 in the second. A pair wins, or else the
    higher card. A player observes its rank, the public one and all bets, one-hot.
    """

    name = "leduc_poker"
    action_names = "fold", "call", "raise"
    stake = 13.0

    def begin(self, key: Array) -> Hand:
        return _dealt(jax.random.choice(key, DEALS))

    def deals(self) -> tuple[Hand, Any]:
        ranks, counts = np.unique(DEALS, axis=0, return_counts=True)
        return jax.vmap(_dealt)(ranks), counts / len(DEALS)

    def turn(self, position: Hand) -> Array:
        return _moves(position) % 2

    def legal(self, position: Hand) -> Array:
        raises = (position.bets[position.round] == RAISE).sum()
        return jnp.array([raises > 0, True, raises < 2])

    def move(self, key: Array, position: Hand, action: Array) -> tuple[Hand, Array, Array]:
        (cards, bets, now, pot), seat = position, self.turn(position)
        stake = pot.max() + (action == RAISE) * 2 * (1 + now)
        pot = pot.at[seat].set(jnp.where(action == FOLD, pot[seat], stake))
        is_settled = (action == CALL) & (_moves(position) > 0)
        is_over = (action == FOLD) | (is_settled & (now == 1))
        strength = cards[:2] + 3 * (cards[:2] == cards[2])
        lead = jnp.where(action == FOLD, 2 * seat - 1, jnp.sign(strength[0] - strength[1]))
        won = is_over * lead * pot.min()
        bets = bets.at[now, _moves(position)].set(action.astype(bets.dtype))
        return Hand(cards, bets, jnp.maximum(now, is_settled), pot), jnp.array([won, -won]), is_over

    def observe(self, position: Hand) -> Array:
        own = jnp.arange(3) == position.cards[self.turn(position)]
        public = (jnp.arange(3) == position.cards[2]) & (position.round == 1)
        bets = [(position.bets == action).ravel() for action in (CALL, RAISE)]
        return jnp.concatenate([own, public, *bets])

    def text(self, position: Hand) -> str:
        seat, cards = int(self.turn(position)), ["JQK"[rank] for rank in position.cards]
        rounds = position.bets[: position.round + 1].tolist()
        bets = " / ".join(" ".join(self.action_names[x] for x in each if x) for each in rounds)
        return (
            f"Your card: {cards[seat]}\nPublic card: {cards[2] if position.round else '-'}\n"
            f"Bets: {bets}\nIn the pot: {position.pot[seat]} yours, {position.pot[1 - seat]} theirs"
        )


def _dealt(cards: Any) -> Hand:
    return Hand(cards, jnp.full((2, 4), FOLD, jnp.int32), jnp.int32(0), jnp.ones(2, jnp.int32))


def _moves(position: Hand) -> Array:
    return (position.bets[position.round] != FOLD).sum()
