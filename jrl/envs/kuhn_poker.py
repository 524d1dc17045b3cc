"""The exact exploitability of a policy for the env `"kuhn_poker"`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.core.compile_keys import Static
from jrl.envs.builtin.kuhn_poker import BET, PLAYERS, TURN, KuhnPoker, KuhnTurns, State
from jrl.envs.games.tree import tree_of

__all__ = ["exploitability"]


def exploitability(policy: Callable[[Any], dict[str, Any]]) -> float:
    """Return what a best response wins a hand from `policy`, averaged over the two seats.

    It is 0 at an equilibrium. `policy` maps a batch of observations to each player's actions
    `[batch, 1]`, or to the probabilities of its actions `[batch, 1, 3]`.
    """
    tree = tree_of(Static(KuhnTurns()))
    cards, nodes = (x.argmax(axis=1) for x in np.split(tree.views["observation"], [3], axis=1))
    states = State(time=0 * nodes, cards=jnp.stack([cards, cards], axis=1), node=jnp.array(nodes))
    answers = policy(jax.vmap(KuhnPoker().get_obs)(states))
    chosen = np.stack([np.asarray(answers[player])[:, 0] for player in PLAYERS])
    chance = chosen[..., BET] if chosen.ndim == 3 else chosen == BET
    bets = chance[TURN[nodes], np.arange(len(nodes))].astype(np.float64)
    with jax.enable_x64(True):
        return float(tree.exploitability(jnp.stack([1 - bets, bets], axis=1)))
