"""A game as an env for one agent, whose opponents move inside its steps."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jrl.envs import Env, Step, make
from jrl.envs.env import (
    KEPT,
    TRACKED,
    Info,
    is_on_host,
    peeled,
    source_state,
    traceable,
    with_rivals,
    wrappers_of,
)
from jrl.envs.games.game import SEAT, Game
from jrl.settings import Count
from jrl.spaces import Spec
from jrl.wrappers.base import Wrapper, WrapperState, select
from jrl.wrappers.lineup import RANDOM, STOCK, Lineup, Turn
from jrl.wrappers.tracking import Reporter, info_shapes

# In place of an env's rivals: the agent takes every seat, and each step is one move.
SELF_PLAY = ()
# Of the values that an episode tracks, this one only says who was met.
RIVAL = "_rival"
# After so many moves of others in a row, the agent gets a step in which its action is ignored.
_MOST_MOVES = 1_000


class Sitting(NamedTuple):
    """An episode as the wrapper knows it. `totals` are the seats' rewards so far."""

    obs: Any
    seat: Array
    rival: Array
    memories: Array
    totals: Array


class _Moves(NamedTuple):
    """The moves of one step so far. `last` is the sitting after the last in the agent's episode."""

    state: Any
    sitting: Sitting
    last: Sitting
    terminated: Array
    truncated: Array
    info: Info
    number: Array


class Seated(Wrapper):
    """The agent has a random seat. It is paid all that this earns until its next turn."""

    _keeps_goals: ClassVar[bool] = False

    memory: Count = 0

    def spec(self, env: Env) -> Spec:
        for each in (each for each in wrappers_of(env) if not isinstance(each, Reporter)):
            raise ValueError(
                f"{type(each).__name__} would not reach a search or the other seats of {env.name}. "
                "Make that change in the game itself."
            )
        return for_one_seat(env.spec)

    def reset(self, env: Env, key: Array) -> tuple[Any, Any]:
        inner, own, moving = jax.random.split(key, 3)
        obs, state = env.reset(inner)
        sitting = self._fresh(env, own, obs)
        if env._rivals == SELF_PLAY:
            return without_seat(obs), WrapperState(state, (sitting, jnp.float32(0)))
        # A host env cannot step here. If another seat begins, the agent's first step is idle.
        if not is_on_host(env):
            state, sitting = self._until_its_turn(env, moving, self._no_moves(env, state, sitting))[
                :2
            ]
        return _shown(sitting), WrapperState(state, (sitting, jnp.float32(0)))

    def step(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        (sitting, paid), (first, later) = state.memory, jax.random.split(key)
        if env._rivals == SELF_PLAY:
            return self._for_the_mover(env, key, state, action)
        moves = self._no_moves(env, state.env_state, sitting)
        moves = select(_is_due(sitting), self._moved(env, first, moves, action), moves)
        moves = self._until_its_turn(env, later, moves)
        total, is_over = moves.last.totals[sitting.seat], moves.terminated | moves.truncated
        obs, memory = _shown(moves.sitting), (moves.sitting, jnp.where(is_over, 0, total))
        # What the last mover saw may be hidden, so a cut game goes on from the agent's last view.
        next_obs = select(is_over, _shown(sitting), obs)
        ends = moves.terminated, moves.truncated
        step = Step(obs, WrapperState(moves.state, memory), total - paid, *ends, next_obs)
        lead = total - moves.last.totals.mean() if env.spec.seats > 1 else total
        return step, noted(moves.info, _lineup(env), sitting.rival, jnp.where(is_over, lead, 0))

    def _calls(self, env: Env) -> int:
        """Enough for a round of the table, in the episode that ends and in the next."""
        return 2 * env.source.terms.seats if is_on_host(env) else 1

    def _for_the_mover(self, env: Env, key: Array, state: Any, action: Any) -> tuple[Step, Info]:
        (sitting, paid), seat = state.memory, state.memory[0].obs[SEAT]
        step, info = env.step_with_info(key, state.env_state, action)
        notes = {KEPT: info.get(KEPT, {}) | {"seat": seat, "rewards": step.reward}}
        return step._replace(
            obs=without_seat(step.obs),
            state=WrapperState(step.state, (sitting._replace(obs=step.obs), paid)),
            reward=step.reward[seat],
            next_obs=without_seat(step.next_obs),
        ), info | notes

    def _fresh(self, env: Env, key: Array, obs: Any) -> Sitting:
        seats, (seating, drawing) = env.spec.seats, jax.random.split(key)
        seat = jax.random.randint(seating, (), 0, seats, jnp.int32)
        blank = (jnp.zeros(shape, jnp.float32) for shape in [(seats, self.memory), seats])
        return Sitting(obs, seat, _lineup(env).drawn(drawing), *blank)

    def _no_moves(self, env: Env, state: Any, sitting: Sitting) -> _Moves:
        info, never = jax.tree.map(jnp.zeros_like, info_shapes(traceable(env))), jnp.array(False)
        return _Moves(state, sitting, sitting, never, never, info, jnp.int32(0))

    def _moved(self, env: Env, key: Array, moves: _Moves, action: Any) -> _Moves:
        stepping, seating = jax.random.split(key)
        step, info = env.step_with_info(stepping, moves.state, action)
        last = moves.sitting._replace(obs=step.obs, totals=moves.sitting.totals + step.reward)
        sitting = select(step.done, self._fresh(env, seating, step.obs), last)
        news = last, step.terminated, step.truncated, info
        kept = select(moves.terminated | moves.truncated, moves[2:6], news)
        return _Moves._make([step.state, sitting, *kept, moves.number + 1])

    def _until_its_turn(self, env: Env, key: Array, moves: _Moves) -> _Moves:
        spec, game = self.spec(env), None if is_on_host(env) else env.source

        def reply(moves: _Moves) -> _Moves:
            acting, moving = jax.random.split(jax.random.fold_in(key, moves.number))
            sitting, mover = moves.sitting, moves.sitting.obs[SEAT]
            position = game and source_state(moves.state).position
            turn = Turn(spec, without_seat(sitting.obs), "", game, position)
            action, memory = _lineup(env).act(acting, turn, sitting.memories[mover], sitting.rival)
            sitting = sitting._replace(memories=sitting.memories.at[mover].set(memory))
            return self._moved(env, moving, moves._replace(sitting=sitting), action)

        if game is None:
            turns = self._calls(env) - 1
            return jax.lax.fori_loop(
                0, turns, lambda _, x: select(_is_due(x.sitting), x, reply(x)), moves
            )
        return jax.lax.while_loop(
            lambda x: ~_is_due(x.sitting) & (x.number < _MOST_MOVES), reply, moves
        )


def as_game(env: Env) -> Env:
    """Return the game that a team env also is, if it is one, and else `env`."""
    name = getattr(env.source, "as_game", None)
    return make(name) if name and not wrappers_of(env) else env


def seated(env: Env) -> Env:
    """Return a game as an env for one agent, with the usual opponents. Any other stays as it is."""
    return with_rivals(Seated()(env), {"": usual_lineup(env)}) if env.spec.seats else env


def unseated(env: Env) -> Env:
    """Return a game with a move at each step, from itself or from the env of a run on it."""
    env = as_game(peeled(env, lambda each: each.spec.seats))
    if not env.spec.seats:
        raise ValueError(
            f"{env.name} is no game in which players take turns, as pgx/connect_four and "
            "leduc_poker are."
        )
    return with_rivals(env, None)


def usual_lineup(env: Env) -> Lineup:
    """Return who scores a run that names no opponents."""
    is_open = (
        isinstance(env.source, Game) and env.source.perfect_information and env.source.seats > 1
    )
    return Lineup.of(STOCK if is_open else {"random": STOCK["random"]}, trains=False)


def noted(info: Info, lineup: Lineup, rival: Array, lead: Array) -> Info:
    """Return `info` with who was met, and how an episode went that ends with this `lead`."""
    won, lost = jnp.float32(lead > 0), jnp.float32(lead < 0)
    tracked = {"won": won, "lost": lost, RIVAL: rival}
    info = info | {TRACKED: info.get(TRACKED, {}) | tracked}
    notes = {"rival": rival, "score": (1 + won - lost) / 2}
    return info | {KEPT: info.get(KEPT, {}) | notes} if lineup.keeps_notes else info


def for_one_seat(spec: Spec) -> Spec:
    """Return a game's spec as a policy gets it."""
    return spec.replace(observation=without_seat(spec.observation), seats=0)


def without_seat(obs: dict[str, Any]) -> Any:
    """Return a game's observation, or its spaces, as a policy gets it."""
    rest = {name: x for name, x in obs.items() if name != SEAT}
    return rest["observation"] if list(rest) == ["observation"] else rest


def _lineup(env: Env) -> Lineup:
    return env._rivals[""] if env._rivals else RANDOM


def _is_due(sitting: Sitting) -> Array:
    return sitting.obs[SEAT] == sitting.seat


def _shown(sitting: Sitting) -> Any:
    """Another seat's view is never shown."""
    blank = jax.tree.map(jnp.zeros_like, sitting.obs)
    return without_seat(select(_is_due(sitting), sitting.obs, blank))
