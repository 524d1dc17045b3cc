"""Score trained runs, alone or against one another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array

from jrl.core.inputs import as_key, as_switch
from jrl.core.programs import is_traced, shelved
from jrl.envs import Env
from jrl.envs.env import is_on_host
from jrl.regimes.parts.episodes import NO_LIMIT, STRETCH, Episodes, as_episodes, by_group, totals
from jrl.training.checks import check_room
from jrl.training.players import Player, policy_of_seats, seat
from jrl.training.relay.exchange import check_not_traced
from jrl.training.relay.playing import metrics_of


def evaluate(
    run: Player,
    *,
    key: Array,
    episodes: int = 100,
    env: Any = None,
    metrics: bool = False,
    sample: bool = False,
) -> Any:
    """Return the returns `[episodes]` of the run's greedy policy, on its own env or on `env`.

    A team's return is summed over its agents. `cross_play` gives each group's. With `metrics`,
    the result is a dict: `"return"`, `"length"`, and what `wrappers.track` gathers. In place of a
    run, `"random"` or a function may play `env`, as in `cross_play`. With `sample`, a run draws its
    actions as it does in training.
    """
    scores = totals(_metrics(*seat(run, env, sample), key, episodes))
    return scores if as_switch(metrics, "metrics") else scores["return"]


def cross_play(
    players: Mapping[str, Player],
    *,
    key: Array,
    episodes: int = 100,
    env: Any = None,
    sample: bool = False,
) -> dict[str, Array]:
    """Play each group of a team with a player of its own.

    Args:
        players: For every group, the run whose greedy policy plays it, `"random"`, or a JAX
            function `(key, obs) -> action` for one observation of one of its agents.
        key: The source of all randomness.
        episodes: The number of episodes.
        env: The environment. Left out, it is that of the first run.
        sample: Runs draw their actions as they do in training, and are not greedy.

    Returns:
        Each group's returns `[episodes]`, summed over its agents.
    """
    if not isinstance(players, Mapping):
        raise ValueError(f"players must be a dict with a player for each group, not {players!r}.")
    return by_group(_metrics(*seat(players, env, sample), key, episodes)["return"])


def _metrics(seats: Any, env: Env, key: Array, episodes: int) -> dict[str, Any]:
    """Play a stretch at a time, so that Ctrl-C is heard, or in one go inside a traced function."""
    inputs = seats, env, as_key(key)
    count = as_episodes(episodes, "episodes")
    if is_on_host(env):
        check_not_traced(env, inputs)
        return metrics_of(policy_of_seats, *inputs, count)
    check_room(env.spec, {"episodes": count})
    played = _begin(*inputs, count=count)
    traced = is_traced(inputs)
    for until in [NO_LIMIT] if traced else range(STRETCH, NO_LIMIT, STRETCH):
        played, over = _play(*inputs, played, np.int32(until))
        if traced or over:
            break
    return played.metrics


@shelved
def _begin(seats: Any, env: Env, key: Array, *, count: int) -> Episodes:
    return Episodes.begin(key, env, policy_of_seats(seats, env.spec), count)


@shelved
def _play(seats: Any, env: Env, key: Array, played: Episodes, until: Array) -> Any:
    played = played.play(key, env, policy_of_seats(seats, env.spec), until)
    return played, played.over(env)
