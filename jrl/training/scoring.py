"""Score trained runs, alone or against one another."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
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
from jrl.training.reset_seeds import OwnKeys, as_seeds, restarted

EPISODES = 100


def evaluate(
    run: Player,
    *,
    key: Array | None = None,
    episodes: int | None = None,
    seeds: int | Iterable[int] | None = None,
    env: Any = None,
    metrics: bool = False,
    sample: bool = False,
) -> Any:
    """Return the returns `[episodes]` of the run's greedy policy, on its own env or on `env`.

    A team's return is summed over its agents. `cross_play` gives each group's. With `metrics`,
    the result is a dict: `"return"`, `"length"`, and what `wrappers.track` gathers. In place of a
    run, `"random"` or a function may play `env`. The other arguments are those of `cross_play`:
    with the same `seeds`, all policies meet the same episodes.
    """
    scores = totals(played_metrics(*seat(run, env, sample), key, episodes, seeds))
    return scores if as_switch(metrics, "metrics") else scores["return"]


def cross_play(
    players: Mapping[str, Player],
    *,
    key: Array | None = None,
    episodes: int | None = None,
    seeds: int | Iterable[int] | None = None,
    env: Any = None,
    sample: bool = False,
) -> dict[str, Array]:
    """Play each group of a team with a player of its own.

    Args:
        players: For every group, the run whose greedy policy plays it, `"random"`, or a
            function `(key, obs) -> action` for one observation of one of its agents. That is
            traced on an env in JAX, and is plain Python on one that steps on the host.
        key: The source of all randomness. With `seeds`, it is the players' and may be left out.
        episodes: The number of episodes. Left out, it is 100 or one for each of `seeds`.
        seeds: Reset seeds, or their count. Seed `s` is the episode that `env.reset(seed=s)` begins
            in a Python env, and `env.reset(jax.random.key(s))` in JAX. It fixes the env's later
            draws too.
        env: The environment. Left out, it is that of the first run.
        sample: Runs draw their actions as they do in training, and are not greedy.

    Returns:
        Each group's returns `[episodes]`, summed over its agents.
    """
    if not isinstance(players, Mapping):
        raise ValueError(f"players must be a dict with a player for each group, not {players!r}.")
    return by_group(played_metrics(*seat(players, env, sample), key, episodes, seeds)["return"])


def players_key(key: Any, seeds: Any) -> Array:
    """Return `key`, which may be left out where reset seeds are given."""
    return jax.random.key(0) if key is None and seeds is not None else as_key(key)


def played_metrics(
    seats: Any, env: Env, key: Any, episodes: Any, seeds: Any = None
) -> dict[str, Any]:
    """Play what `seat` gave, with the arguments as a user gives them."""
    count = EPISODES if episodes is None else as_episodes(episodes, "episodes")
    if seeds is not None:
        env, seeds = OwnKeys()(env), as_seeds(seeds)
        if episodes is not None and count != len(seeds):
            raise ValueError(f"episodes is {count}, but there are {len(seeds)} seeds. Give one.")
        count = len(seeds)
    return report_of(seats, env, players_key(key, seeds), count, seeds=seeds)


def report_of(
    seats: Any, env: Env, key: Array, count: int, watcher: Any = None, seeds: Any = None
) -> dict[str, Any]:
    """Play a stretch at a time, so that Ctrl-C is heard, or in one go inside a traced function."""
    inputs = seats, env, key
    if is_on_host(env):
        check_not_traced(env, inputs)
        return metrics_of(policy_of_seats, *inputs, count, seeds, watcher)
    check_room(env.spec, {"episodes": count})
    played = _begin(*inputs, seeds, watcher, count=count)
    traced = is_traced(inputs)
    for until in [NO_LIMIT] if traced else range(STRETCH, NO_LIMIT, STRETCH):
        played, over = _play(*inputs, played, np.int32(until))
        if traced or over:
            break
    return played.report


@shelved
def _begin(seats: Any, env: Env, key: Array, seeds: Any, watcher: Any, *, count: int) -> Episodes:
    played = Episodes.begin(key, env, policy_of_seats(seats, env.spec), count, watcher=watcher)
    return played.replace(collector=restarted(played.collector, env, seeds))


@shelved
def _play(seats: Any, env: Env, key: Array, played: Episodes, until: Array) -> Any:
    played = played.play(key, env, policy_of_seats(seats, env.spec), until)
    return played, played.over(env)
