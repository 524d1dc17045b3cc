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

# From so many simulations on, Gumbel's halving spends too many on poor moves.
_MANY = 128
# With at most so many actions, trying each for a win costs far less than the network.
_FEW_ACTIONS = 32
# The weights of values in stakes against logits, and of the prior against such values.
_GUMBEL_SCALE, _PUCT_SCALE = 0.15, 1.5
# With no noise to widen it, PUCT needs a flatter prior to find the moves that surprise the network.
_PLAY_TEMPERATURE = 2.0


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
    is_gumbel = kind == "gumbel" or (kind == "auto" and simulations < _MANY)

    def judged(positions: Any) -> tuple[Array, Array, Array]:
        views = jax.vmap(game.view)(positions)
        logits, value = evaluate(views)
        logits = logits if explore or is_gumbel else logits / _PLAY_TEMPERATURE
        if game.seats == 2 and logits.shape[1] <= _FEW_ACTIONS:
            wins = jax.vmap(partial(_wins, key, game))(positions) & views["action_mask"]
            is_won = wins.any(axis=1)
            logits = jnp.where(is_won[:, None], mask_logits(jnp.zeros_like(logits), wins), logits)
            value = jnp.where(is_won, game.stake, value)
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

    def expand(params: None, key: Array, action: Array, node: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, len(action))
        positions, is_over, reward, discount = jax.vmap(moved)(keys, node[0], node[1], action)
        logits, value, _ = judged(positions)
        # Equal logits keep the tree below an end shallow, however often that is visited.
        logits, value = jnp.where(is_over[:, None], 0, logits), jnp.where(is_over, 0, value)
        step = mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=value
        )
        return step, (positions, is_over)

    logits, value, legal = judged(positions)
    root = mctx.RootFnOutput(
        prior_logits=logits, value=value, embedding=(positions, jnp.zeros(len(value), bool))
    )
    policy = (_gumbel if is_gumbel else _puct)(mctx, game, explore)
    found = policy(None, key, root, expand, simulations, invalid_actions=~legal)
    summary = found.search_tree.summary()
    weights = jnp.where(summary.visit_counts > 0, found.action_weights + 1e-30, 0)
    value = (weights * summary.qvalues).sum(axis=1) / weights.sum(axis=1)
    action = found.action if explore or is_gumbel else masked_argmax(found.action_weights, legal)
    return Searched(action, found.action_weights, value)


def _gumbel(mctx: Any, game: Game, explore: bool) -> Any:
    """With a rival, values have the scale of the stake. Rescaling would magnify their noise."""
    scale = {"rescale_values": False, "value_scale": _GUMBEL_SCALE / game.stake}
    values = partial(mctx.qtransform_completed_by_mix_value, **scale if game.seats > 1 else {})
    return partial(mctx.gumbel_muzero_policy, gumbel_scale=1.0 * explore, qtransform=values)


def _puct(mctx: Any, game: Game, explore: bool) -> Any:
    def values(tree: Any, node: Array) -> Array:
        """A move that has not been tried is worth as much as its position."""
        is_tried = tree.children_visits[node] > 0
        return jnp.where(is_tried, tree.qvalues(node), tree.node_values[node]) / game.stake

    scale = {"qtransform": values, "pb_c_init": _PUCT_SCALE} if game.seats > 1 else {}
    return partial(mctx.muzero_policy, dirichlet_fraction=0.25 * explore, **scale)


def _wins(key: Array, game: Game, position: Any) -> Array:
    """Return `[actions]`, which of them end the game with the whole stake."""
    actions = jnp.arange(len(game.legal(position)))
    _, rewards, is_over = jax.vmap(partial(game.played, key, position))(actions)
    return is_over & (rewards[:, game.turn(position)] >= game.stake)
