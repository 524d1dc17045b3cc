"""The opponents that an env draws one from for each episode."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.spaces import Spec

# The moves that `Lookahead` tries, and the replies to each.
_BREADTH = 16


class Turn(NamedTuple):
    """What a rival is asked about, with no batch axis.

    Attributes:
        spec, obs: A game's for one player, or a team env's whole.
        group: The group that it plays in a team env.
        game, position: For a game in JAX.
    """

    spec: Spec
    obs: Any
    group: str = ""
    game: Any = None
    position: Any = None


class Rival(struct.PyTreeNode):
    """One opponent, or several `members` of one kind. This one plays at random."""

    @property
    def members(self) -> int:
        return 1

    def act(self, key: Array, turn: Turn, memory: Array, member: Array) -> tuple[Any, Array]:
        """Return its action, and the flat `memory` that it had, changed or not."""
        action = unbatched(turn.spec.random_action(key, batched(turn.obs)))
        return action[turn.group] if turn.group else action, memory


class Lookahead(Rival):
    """Takes what it can win at once, avoids what the reply can, and else plays at random."""

    def act(self, key: Array, turn: Turn, memory: Array, member: Array) -> tuple[Any, Array]:
        game, seat = turn.game, turn.game.turn(turn.position)

        def tried(key: Array, position: Any) -> tuple[Array, Array]:
            legal = game.legal(position)
            order = jnp.where(legal, jax.random.uniform(key, legal.shape), -1)
            order, actions = jax.lax.top_k(order, min(len(legal), _BREADTH))
            return actions, order >= 0

        def worth(action: Array) -> Array:
            after, rewards, is_over = game.played(keys[0], turn.position, action)
            replies, legal = tried(keys[1], after)
            later = jax.vmap(lambda x: game.played(keys[2], after, x)[1][seat])(replies)
            sign = jnp.where(game.turn(after) == seat, 1, -1)
            best = sign * jnp.where(legal, sign * later, -jnp.inf).max()
            return rewards[seat] + jnp.where(is_over, 0, best)

        keys = jax.random.split(key, 4)
        actions, legal = tried(keys[3], turn.position)
        return actions[jnp.where(legal, jax.vmap(worth)(actions), -jnp.inf).argmax()], memory


STOCK = {"random": Rival(), "lookahead": Lookahead()}
LEAGUE = "league"


class Lineup(struct.PyTreeNode):
    """Rivals, and the chance of each of their members.

    Attributes:
        names: One for each rival, as a checkpoint holds it: a label, and maybe `:` and a digest.
            A lineup with names and no rivals was loaded without them.
        trains: The rivals are met in training too, and not only in evaluations.
        takes_league: A league joins them in training, if the algorithm has one.
        keeps_notes: Transitions say who was met, and how the episode went.
    """

    rivals: tuple[Rival, ...]
    chances: Any
    names: tuple[str, ...] = struct.field(pytree_node=False)
    trains: bool = struct.field(pytree_node=False, default=True)
    takes_league: bool = struct.field(pytree_node=False, default=True)
    keeps_notes: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of(cls, named: dict[str, Rival], **kind: bool) -> Self:
        return cls(tuple(named.values()), np.ones(len(named), np.float32), tuple(named), **kind)

    @property
    def labels(self) -> list[str]:
        return [name.partition(":")[0] for name in self.names]

    def in_training(self) -> "Lineup":
        """Return who is met in training, where there is no league."""
        return self if self.trains else RANDOM

    def drawn(self, key: Array) -> Array:
        if len(self.chances) < 2:
            return jnp.int32(0)
        return jax.random.categorical(key, jnp.log(self.chances)).astype(jnp.int32)

    def act(self, key: Array, turn: Turn, memory: Array, drawn: Array) -> tuple[Any, Array]:
        """Return what `Rival.act` does, for the member that was `drawn`."""
        first, chosen = 0, None
        for rival in self.rivals or (Rival(),):
            own = rival.act(key, turn, memory, jnp.clip(drawn - first, 0, rival.members - 1))
            is_reached, first = drawn >= first, first + rival.members
            chosen = jax.tree.map(
                lambda new, old, is_reached=is_reached: jnp.where(is_reached, new, old),
                own,
                own if chosen is None else chosen,
            )
        return chosen  # type: ignore[return-value]


RANDOM = Lineup.of({"random": Rival()})


def batched(tree: Any) -> Any:
    return jax.tree.map(lambda x: x[None], tree)


def unbatched(tree: Any) -> Any:
    return jax.tree.map(lambda x: x[0], tree)


def remembering(policy: Any, key: Array, obs: Any, memory: Array) -> tuple[Any, Array]:
    """Return the action of `policy(key, obs, carry)` for one `obs`, with its carry in `memory`."""
    obs = batched(obs)
    shapes, structure = jax.tree.flatten(jax.eval_shape(policy, key, obs, None).carry)
    if (size := sum(x.size for x in shapes)) > len(memory):
        raise ValueError("An opponent has memory, and the env has no room for it. Pass opponents=.")
    parts = jnp.split(memory, np.cumsum([x.size for x in shapes], dtype=int))
    carry = [
        x.reshape(like.shape).astype(like.dtype) for x, like in zip(parts, shapes, strict=False)
    ]
    decision = policy(key, obs, jax.tree.unflatten(structure, carry))
    flat = [x.ravel().astype(memory.dtype) for x in jax.tree.leaves(decision.carry)]
    return unbatched(decision.action), jnp.concatenate([*flat, memory[size:]])
