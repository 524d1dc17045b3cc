"""Score trained runs, alone or against one another."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from jrl.algorithms import Decision
from jrl.core.inputs import as_key, match_name, strong_types
from jrl.envs import Env, make
from jrl.spaces import Spec
from jrl.training.checks import check_same_spaces
from jrl.training.collector import Policy, policy_of
from jrl.training.evaluation import NO_LIMIT, STRETCH, Episodes, as_episodes, by_group, total
from jrl.training.run import Run, check_single


def evaluate(run: Run, *, key: Array, episodes: int = 100, env: Any = None) -> Array:
    """Return the returns `[episodes]` of the run's greedy policy, on its own env or on `env`.

    A team's return is summed over its agents. `cross_play` gives each group's.
    """
    check_single(run)
    env = run.env if env is None else make(env)
    return total(_returns(player(run, env.spec), env, key, episodes))


def cross_play(
    players: Mapping[str, Run | Literal["random"]],
    *,
    key: Array,
    episodes: int = 100,
    env: Any = None,
) -> dict[str, Array]:
    """Play each group of a team from a run of its own, or at random.

    Args:
        players: For every group, the run whose greedy policy plays it, or `"random"`.
        key: The source of all randomness.
        episodes: The number of episodes.
        env: The environment. Left out, it is that of the first run.

    Returns:
        Each group's returns `[episodes]`, summed over its agents.
    """
    runs = [run for run in players.values() if isinstance(run, Run)]
    if env is None and not runs:
        raise ValueError("All groups play at random, so pass the environment as env=.")
    env = runs[0].env if env is None else make(env)
    if not env.spec.team or set(players) != set(env.spec.groups):
        raise ValueError(
            f"players has {list(players)}, but {env.name} has the groups {env.spec.groups}."
        )
    seats: dict[str, Any] = dict.fromkeys(players)
    for group, run in players.items():
        if isinstance(run, Run):
            check_single(run)
            seats[group] = player(run, env.spec)
        else:
            match_name(run, ["random"], "player")
    return by_group(_returns(seats, env, key, episodes))


def player(run: Run, spec: Spec) -> tuple[Any, Any]:
    """Return the run's `(algo, state)`, once it is known to fit `spec`."""
    check_same_spaces(run.state.spec, spec)
    return strong_types(run.algo), run.state


def _returns(players: Any, env: Env, key: Array, episodes: int) -> Any:
    """Play a stretch at a time, so that Ctrl-C is heard, or in one go inside a traced function."""
    episodes, inputs = as_episodes(episodes, "episodes"), (players, strong_types(env), as_key(key))
    played = _begin(*inputs, episodes)
    traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((inputs, played)))
    for until in [NO_LIMIT] if traced else range(STRETCH, NO_LIMIT, STRETCH):
        played, over = _play(*inputs, played, np.int32(until))
        if traced or over:
            break
    return played.returns


@functools.partial(jax.jit, static_argnames="count")
def _begin(players: Any, env: Env, key: Array, count: int) -> Episodes:
    return Episodes.begin(key, env, _policy(players, env.spec), count)


@jax.jit
def _play(
    players: Any, env: Env, key: Array, played: Episodes, until: Array
) -> tuple[Episodes, Array]:
    played = played.play(key, env, _policy(players, env.spec), until)
    return played, played.over(env)


def _policy(players: Any, spec: Spec) -> Policy:
    """Return the greedy policy of one `player`, or of one for each group, with None for chance."""
    if isinstance(players, tuple):
        return policy_of(players[0], players[1], explore=False)

    def policy(key: Array, obs: Any, carry: Any) -> Decision:
        decisions = {
            group: Decision(spec.random_action(key, obs))
            if seat is None
            else _policy(seat, spec)(key, obs, carry and carry[group])
            for group, seat in players.items()
        }
        action = {group: decision.action[group] for group, decision in decisions.items()}
        return Decision(action, {group: decision.carry for group, decision in decisions.items()})

    return policy
