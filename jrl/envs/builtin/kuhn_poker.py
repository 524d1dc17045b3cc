"""Kuhn poker, as a game and as a team env."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jrl.envs.games.game import Game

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


class KuhnTurns(Game):
    """The game for one player at a time. A position is the cards and the node."""

    name = "kuhn_poker_turns"
    action_names = "pass", "bet"
    stake = 2.0

    def begin(self, key: Array) -> Any:
        return jax.random.choice(key, DEALS), jnp.int32(0)

    def deals(self) -> tuple[Any, Any]:
        return (DEALS, np.zeros(len(DEALS), np.int32)), 1 / len(DEALS)

    def turn(self, position: Any) -> Array:
        return jnp.asarray(TURN)[position[1]]

    def legal(self, position: Any) -> Array:
        return jnp.ones(2, bool)

    def move(self, key: Array, position: Any, action: Array) -> tuple[Any, Array, Array]:
        cards, now = position
        node, fold, stake = (jnp.asarray(table)[now, action] for table in (NEXT, FOLD, STAKE))
        won = fold + stake * jnp.sign(cards[0] - cards[1])
        return (cards, jnp.where(node < 0, now, node)), jnp.array([won, -won]), node < 0

    def observe(self, position: Any) -> Array:
        card, node = position[0][self.turn(position)], position[1]
        return jnp.concatenate([jnp.arange(3) == card, jnp.arange(4) == node])

    def text(self, position: Any) -> str:
        card, bets = position[0][self.turn(position)], ("", "pass", "bet", "pass bet")
        return f"Your card: {'JQK'[card]}\nBets: {bets[position[1]]}"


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
    as_game = KuhnTurns.name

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
        (_, node), won, is_over = KuhnTurns().move(key, (state.cards, state.node), move)
        state = state.replace(time=state.time + 1, node=node)
        return self.get_obs(state), state, {"first": won[:1], "second": won[1:]}, is_over, {}

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Any:
        def view(seat: int) -> dict[str, Array]:
            seen = jax.nn.one_hot(state.cards[seat], 3), jax.nn.one_hot(state.node, 4)
            moving = jnp.asarray(TURN)[state.node] == seat
            mask = jnp.stack([moving, moving, ~moving])
            return {"observation": jnp.concatenate(seen)[None], "action_mask": mask[None]}

        return {"agents": {player: view(seat) for seat, player in enumerate(PLAYERS)}}

    def draw(self, state: State, params: Any) -> np.ndarray:
        return KuhnTurns().picture((state.cards, state.node))

    def action_space(self, params: Any) -> Any:
        return spaces.Dict(dict.fromkeys(PLAYERS, spaces.Discrete(3)))

    def observation_space(self, params: Any) -> Any:
        view = {"observation": spaces.Box(0, 1, (7,)), "action_mask": spaces.Box(0, 1, (3,), bool)}
        return spaces.Dict({"agents": spaces.Dict(dict.fromkeys(PLAYERS, spaces.Dict(view)))})
