"""mctx's tree searches, on a game's own rules."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.core.extras import extra
from jrl.envs.games.game import Game
from jrl.masks import mask_logits, masked_argmax

Evaluate = Callable[[Any], tuple[Array, Array]]
"""From views `[batch]` to logits, and values for the player to move."""


class Searched(NamedTuple):
    """For each position: the move, the improved policy, and the mover's value under that."""

    action: Array
    policy: Array
    value: Array


def check_searchable(game: Any, name: str) -> None:
    """Refuse what a search with the true position would get wrong."""
    if not isinstance(game, Game):
        raise ValueError(
            f"A search needs a game in JAX, such as pgx/connect_four, which {name} is not. "
            "Use MMD, or PPO with opponents."
        )
    if not game.perfect_information:
        raise ValueError(
            f"{name} has hidden information, which a search would see. Use MMD. If every player "
            "may know the whole position, give the game perfect_information = True."
        )
    if game.seats > 2:
        raise ValueError(f"A search is for one player or two rivals, but {name} has {game.seats}.")


def search(
    key: Array,
    game: Game,
    positions: Any,
    evaluate: Evaluate,
    *,
    simulations: int,
    kind: str,
    gamma: Any,
    explore: bool,
) -> Searched:
    """Search from `positions` `[batch]`, none of which is over. One's gain is the other's loss."""
    with jax.ensure_compile_time_eval():
        mctx = extra("mctx", "games")

    def judged(positions: Any) -> tuple[Array, Array, Array]:
        views = jax.vmap(game.view)(positions)
        logits, value = evaluate(views)
        return mask_logits(logits, views["action_mask"]), value, views["action_mask"]

    def moved(key: Array, position: Any, was_over: Array, action: Array) -> Any:
        after, rewards, is_over = game.played(key, position, action)
        mover, is_over = game.turn(position), is_over | was_over
        # A value is its mover's, so it changes sign only where the turn does.
        discount = jnp.where(game.turn(after) == mover, gamma, -gamma)
        # Past its end a game stays as it last was, so that the rules never see such a position.
        after = jax.tree.map(partial(jnp.where, is_over), position, after)
        return (
            after,
            is_over,
            jnp.where(was_over, 0, rewards[mover]),
            jnp.where(is_over, 0, discount),
        )

    def expand(_: None, key: Array, action: Array, node: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, len(action))
        positions, is_over, reward, discount = jax.vmap(moved)(keys, *node, action)
        logits, value, _ = judged(positions)
        value = jnp.where(is_over, 0, value)
        step = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return step, (positions, is_over)

    logits, value, legal = judged(positions)
    root = mctx.RootFnOutput(
        prior_logits=logits, value=value, embedding=(positions, jnp.zeros(len(value), bool))
    )
    if kind == "gumbel":
        policy = partial(mctx.gumbel_muzero_policy, gumbel_scale=1.0 * explore)
    else:
        policy = partial(mctx.muzero_policy, dirichlet_fraction=0.25 * explore, temperature=1.0)
    found = policy(None, key, root, expand, simulations, invalid_actions=~legal)
    summary = found.search_tree.summary()
    weights = jnp.where(summary.visit_counts > 0, found.action_weights + 1e-30, 0)
    value = (weights * summary.qvalues).sum(axis=1) / weights.sum(axis=1)
    is_drawn = explore or kind == "gumbel"
    action = found.action if is_drawn else masked_argmax(found.action_weights, legal)
    return Searched(action, found.action_weights, value)
