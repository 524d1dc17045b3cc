"""The whole tree of a small game for two, in sequence form, and best responses in it.

A player's information set is all that it has observed and done at its own turns. A sequence is
one of those with an action. The sequences 0 and 1 are the seats' empty ones.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.core.compile_keys import Static
from jrl.envs.games.game import Game

MAX_POSITIONS = 2_000_000
_CHUNK, _DRAWN_DEALS, _MOST_DEALS = 2_048, 2**18, 2_000


class NoTreeError(ValueError):
    """The game's tree cannot be written out."""


class Tree(NamedTuple):
    """NumPy arrays.

    Attributes:
        views: Each different view once, as a policy gets it.
        view, parent, depth: For each information set, its view, the mover's sequence before it,
            and that sequence's length.
        ends: `[payments, 2]`, the seats' sequences with which a reward is paid.
        rewards: `[payments, 2]`, those rewards times the chance of their deal.
    """

    views: dict[str, Any]
    view: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    ends: np.ndarray
    rewards: np.ndarray

    def exploitability(self, probs: Array) -> Array:
        """Return the seats' mean gain by a best response to `probs` `[views, actions]`."""
        legal, actions = self.views["action_mask"], probs.shape[1]
        levels = [np.flatnonzero(self.depth == x) for x in range(self.depth.max() + 1)]
        slots = [2 + actions * sets[:, None] + np.arange(actions)[None] for sets in levels]
        reach = jnp.ones(2 + actions * len(self.view), probs.dtype)
        for sets, own in zip(levels, slots, strict=True):
            reach = reach.at[own].set(reach[self.parent[sets], None] * probs[self.view[sets]])
        paid = self.rewards.astype(probs.dtype) * reach[self.ends[:, ::-1]]
        worth = jnp.zeros_like(reach).at[self.ends].add(paid)
        usual = worth @ reach
        for sets, own in zip(levels[::-1], slots[::-1], strict=True):
            best = jnp.where(legal[self.view[sets]], worth[own], -jnp.inf).max(axis=1)
            worth = worth.at[self.parent[sets]].add(best)
        return (worth[0] + worth[1] - usual) / 2


def tree_of(source: Static[Any], limit: int = MAX_POSITIONS) -> Tree:
    """Return the tree of the game in `source`, if it has at most `limit` positions."""
    if isinstance(found := _tree_or_reason(source, limit), str):
        raise NoTreeError(f"Exploitability is exact, and {found}.")
    return found


@functools.lru_cache(maxsize=8)
def _tree_or_reason(source: Static[Any], limit: int) -> Tree | str:
    if not isinstance(source.value, Game) or source.value.seats != 2:
        return f"needs a game in JAX with two seats, which {source.value.name} is not"
    try:
        with jax.core.eval_context():
            return _grown(source.value, limit)
    except NoTreeError as error:
        return str(error)


def _grown(game: Game, limit: int) -> Tree:
    look = _by_chunks(lambda position: (game.view(position), game.turn(position)))
    play = _by_chunks(lambda seed, *x: game.played(jax.random.key(seed), *x))
    too_large = NoTreeError(f"{game.name} has more than {limit:,} positions to go through")
    if _is_surely_larger(game, look, play, limit):
        raise too_large
    positions, chance = jax.device_get(game.deals()) or _drawn_deals(game)
    chance = np.broadcast_to(chance, len(jax.tree.leaves(positions)[0]))
    sequences, depths = np.tile([0, 1], (len(chance), 1)), np.zeros((len(chance), 2), int)
    views, sets, new_views, paid, count = dict[bytes, int](), dict[Any, int](), [], [], 0
    for _ in range(game.max_moves):
        seen, turn = look(positions)
        rows, known = np.arange(len(turn)), len(views)
        view = np.array([views.setdefault(x, len(views)) for x in _as_bytes(seen).tolist()])
        numbers, firsts = np.unique(view, return_index=True)
        new_views.append(_take(seen, firsts[numbers >= known]))
        keys = np.stack([view, sequences[rows, turn], depths[rows, turn]], axis=1).tolist()
        own = np.array([sets.setdefault(tuple(key), len(sets)) for key in keys])

        rows, action = np.nonzero(seen["action_mask"])
        if (count := count + len(rows)) > limit:
            raise too_large
        positions, sequences, depths, chance = _take((positions, sequences, depths, chance), rows)
        movers = np.arange(len(rows)), turn[rows]
        sequences[movers] = 2 + seen["action_mask"].shape[1] * own[rows] + action
        depths[movers] += 1
        outcome, again = (play(movers[0] + x, positions, action) for x in (0, len(rows)))
        if (_as_bytes(outcome) != _as_bytes(again)).any():
            raise NoTreeError(f"{game.name} draws chance in its moves. Draw all of it in begin")
        positions, rewards, is_over = outcome
        paid.append(_take((sequences, chance[:, None] * rewards), rewards.any(axis=1)))
        if is_over.all():
            break
        positions, sequences, depths, chance = _take(
            (positions, sequences, depths, chance), ~is_over
        )
    ends, rewards = _joined(paid)
    view, parent, depth = np.array(list(sets)).T
    return Tree(_joined(new_views), view, parent, depth, ends, rewards)


def _is_surely_larger(game: Game, look: Any, play: Any, limit: int) -> bool:
    """By Knuth's estimate from random play, which takes a moment where the tree would take long."""
    positions = _by_chunks(lambda seed: game.begin(jax.random.key(seed)))(np.arange(_CHUNK))
    width, random = np.ones(_CHUNK), np.random.default_rng(0)
    for _ in range(game.max_moves):
        if not len(width) or width.sum() > 10 * limit * _CHUNK:
            return bool(len(width))
        legal = look(positions)[0]["action_mask"]
        action = (legal * (1 + random.random(legal.shape))).argmax(axis=1)
        positions, _, is_over = play(action, positions, action)
        positions, width = _take((positions, width * legal.sum(axis=1)), ~is_over)
    return False


def _drawn_deals(game: Game) -> tuple[Any, np.ndarray]:
    """Draw many first positions, and find the smallest pack that explains their counts."""
    drawn = _by_chunks(lambda seed: game.begin(jax.random.key(seed)))(np.arange(_DRAWN_DEALS))
    _, firsts, counts = np.unique(_as_bytes(drawn), return_index=True, return_counts=True)
    for pack in range(len(counts), _MOST_DEALS + 1):
        shares = np.round(counts * pack / _DRAWN_DEALS)
        if shares.sum() == pack and shares.all():
            expected = shares * _DRAWN_DEALS / pack
            if ((counts - expected) ** 2 / expected).sum() < len(counts) + 6 * len(counts) ** 0.5:
                return _take(drawn, firsts), shares / pack
    raise NoTreeError(
        f"the chances of {game.name}'s first positions are not known. Write its deals"
    )


def _by_chunks(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function` over rows in NumPy, with one compilation for any number of them."""
    compiled = jax.jit(jax.vmap(function))

    def call(*arguments: Any) -> Any:
        count = len(jax.tree.leaves(arguments)[0])
        rows = np.arange(-(-count // _CHUNK) * _CHUNK).reshape(-1, _CHUNK) % count
        return _take(_joined([compiled(*_take(arguments, x)) for x in rows]), slice(count))

    return call


def _as_bytes(tree: Any) -> np.ndarray:
    rows = [
        np.ascontiguousarray(x).reshape(len(x), -1).view(np.uint8) for x in jax.tree.leaves(tree)
    ]
    joined = np.concatenate(rows, axis=1)
    return joined.view(f"V{joined.shape[1]}")[:, 0]


def _take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda x: np.asarray(x)[rows], tree)


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *x: np.concatenate(x), *trees)
