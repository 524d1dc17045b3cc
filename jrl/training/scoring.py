"""Score trained runs, alone or against one another."""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import jax
from jax import Array

from jrl.algorithms import Decision
from jrl.envs import Env, make
from jrl.inputs import as_int, as_key, match_name, strong_types
from jrl.spaces import Spec, sizes_of
from jrl.training.collector import policy_of
from jrl.training.evaluation import by_group, play, total
from jrl.training.run import Run, check_single


def evaluate(run: Run, *, key: Array, episodes: int = 100, env: Any = None) -> Array:
    """Return the returns `[episodes]` of the run's greedy policy, on its own env or on `env`.

    A team's return is summed over its agents. `cross_play` gives each group's.
    """
    check_single(run)
    env = run.env if env is None else make(env)
    episodes = as_int(episodes, "episodes", minimum=1)
    return _evaluate(player(run, env.spec), strong_types(env), as_key(key), episodes)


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
    episodes = as_int(episodes, "episodes", minimum=1)
    return _cross_play(seats, strong_types(env), as_key(key), episodes)


def player(run: Run, spec: Spec) -> tuple[Any, Any]:
    """Return the run's `(algo, state)`, once it is known to fit `spec`."""
    if sizes_of(run.state.spec) != sizes_of(spec):
        raise ValueError(
            f"The run was trained on {sizes_of(run.state.spec)}, "
            f"but {spec.name} has {sizes_of(spec)}."
        )
    return strong_types(run.algo), run.state


@functools.partial(jax.jit, static_argnames="episodes")
def _evaluate(agent: tuple[Any, Any], env: Env, key: Array, episodes: int) -> Array:
    return total(play(key, env, policy_of(*agent, explore=False), episodes))


@functools.partial(jax.jit, static_argnames="episodes")
def _cross_play(seats: dict[str, Any], env: Env, key: Array, episodes: int) -> dict[str, Array]:
    def policy(key: Array, obs: Any, carry: Any) -> Decision:
        decisions = {
            group: Decision(env.spec.random_action(key, obs))
            if seat is None
            else policy_of(seat[0], seat[1], explore=False)(key, obs, carry and carry[group])
            for group, seat in seats.items()
        }
        action = {group: decision.action[group] for group, decision in decisions.items()}
        return Decision(action, {group: decision.carry for group, decision in decisions.items()})

    return by_group(play(key, env, policy, episodes))
