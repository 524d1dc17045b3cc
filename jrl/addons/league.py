"""Training against one's own past selves."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.algorithms import Addon, Context
from jrl.algorithms.base.state import bare_policy
from jrl.envs import Env
from jrl.regimes.parts.collector import policy_of
from jrl.settings import Fraction, NonNegative, Positive, Size, setting
from jrl.transition import Transition
from jrl.wrappers.base import select
from jrl.wrappers.lineup import LEAGUE, Lineup, Rival, Turn, remembering
from jrl.wrappers.sides import side_of

# A score is a running mean over about so many games.
_GAMES = 200
# Even a self that is always beaten is met now and then, to see whether it still is.
_LEAST_WEIGHT = 1e-3


class LeagueState(struct.PyTreeNode):
    """The selves `[size + 1, ...]`, of which the last is the present one.

    Attributes:
        scores: `[size]`, the learner's against each past self: 1 for a win and half for a draw.
        taken: How many past selves there have been. New ones take the place of the oldest.
        period: The one of the clock in which the newest was taken.
    """

    selves: Any
    scores: Array
    taken: Array
    period: Array


class Selves(Rival):
    """A league's members, which draw their actions as in training. All have the `present` clock."""

    algo: Any
    present: Any
    selves: Any
    random_moves: Any
    side: Any = struct.field(pytree_node=False)

    @property
    def members(self) -> int:
        return len(jax.tree.leaves(self.selves)[0])

    def act(self, key: Array, turn: Turn, memory: Array, member: Array) -> tuple[Any, Array]:
        shared = {name: getattr(self.present, name) for name in ("spec", "clock", "observations")}
        state = jax.tree.map(lambda x: x[member], self.selves).replace(**shared)
        obs = self.side.seen(turn.obs, turn.group) if self.side else turn.obs
        action, memory = remembering(policy_of(self.algo, state, True), key, obs, memory)
        action = self.side.as_group(action, turn.group) if self.side else action
        tossing, drawing = jax.random.split(jax.random.fold_in(key, 1))
        is_random = jax.random.bernoulli(tossing, self.random_moves)
        return select(is_random, Rival().act(drawing, turn, memory, member)[0], action), memory


class League(Addon):
    """Opponents that are the learner's past selves, and mostly those that it loses to.

    This is AlphaStar's prioritised fictitious self-play (Vinyals et al., 2019). Pass it as
    `opponents=`. It then joins the algorithm's add-ons, and so is saved with the run.
    """

    size: Size = setting(16, "The past selves that are kept.")
    every: Positive | None = setting(None, "Steps between two. None spreads `size` over the run.")
    focus: NonNegative = setting(2.0, "One is met in proportion to (1 - score) ** focus.")
    present_share: Fraction = setting(0.3, "The share of its games against the present self.")
    # Without them, the selves keep to a few lines of play, and the learner knows no others.
    random_moves: Fraction = setting(0.25, "The share of a self's moves that are random.")

    def initial_state(self, key: Array, context: Context) -> LeagueState:
        selves = jax.tree.map(lambda x: jnp.stack([x] * (self.size + 1)), _own(context.state))
        return LeagueState(selves, jnp.full(self.size, 0.5, jnp.float32), *jnp.int32([1, 0]))

    def observe(self, context: Context, rows: Transition) -> LeagueState:
        if "rival" not in (rows.info or {}):
            raise ValueError("A League needs a game, or a team env whose other groups it can play.")
        own, clock = context.own, context.state.clock
        met = (rows.info["rival"][:, None] == jnp.arange(self.size)[None]) & rows.done[:, None]
        games = met.sum(axis=0)
        mean = (met * rows.info["score"][:, None]).sum(axis=0) / jnp.maximum(games, 1)
        scores = mean + (own.scores - mean) * (1 - 1 / _GAMES) ** games

        every = clock.length / self.size if self.every is None else self.every
        period = (clock.now / every).astype(jnp.int32)
        # Until a new one is due, that write too goes to the place of the present self.
        is_due = period != own.period
        places = jnp.stack([jnp.where(is_due, own.taken % self.size, self.size), self.size])
        selves = jax.tree.map(
            lambda x, new: x.at[places].set(new[None]), own.selves, _own(context.state)
        )
        return LeagueState(
            selves, scores.at[places[0]].set(0.5, mode="drop"), own.taken + is_due, period
        )

    def learn(self, key: Array, context: Context, rows: Transition) -> tuple[LeagueState, Any]:
        own = context.own
        return own, {"league_score": own.scores.mean(where=jnp.arange(self.size) < own.taken)}

    def chances(self, own: LeagueState) -> Array:
        """Return `[size + 1]`, how often each self is met."""
        weights = jnp.maximum(1 - own.scores, 0) ** self.focus + _LEAST_WEIGHT
        weights = jnp.where(jnp.arange(self.size) < own.taken, weights, 0)
        return jnp.append((1 - self.present_share) * weights / weights.sum(), self.present_share)

    def _rivals(self, algo: Any, state: Any, env: Env) -> dict[str, Lineup]:
        """Each fixed opponent is met as often as the whole league."""
        own = state.addons[type(self).__name__.lower()]
        selves = Selves(algo, state, own.selves, self.random_moves, side_of(env))

        def joined(fixed: Lineup) -> Lineup:
            count = len(fixed.rivals) * fixed.trains
            chances = jnp.append(self.chances(own), fixed.chances[:count])
            rivals, names = (selves, *fixed.rivals[:count]), (LEAGUE, *fixed.names[:count])
            return Lineup(rivals, chances, names, keeps_notes=True)

        return {group: joined(x) for group, x in env._rivals.items() if x.takes_league}


def _own(state: Any) -> Any:
    """Return what one self has that the others do not."""
    return bare_policy(state).replace(spec=None, clock=None, observations=None, addons=None)
