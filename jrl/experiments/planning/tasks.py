"""Several tasks: their labels, what is given for each, and the scale that joins their scores."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import numpy as np

from jrl.core.identity import digest
from jrl.core.inputs import as_float, unknown_name
from jrl.data import Dataset
from jrl.envs import Env, make
from jrl.envs.env import is_on_host
from jrl.envs.with_data import is_playable
from jrl.regimes.parts.episodes import by_group, totals
from jrl.training.players import seat
from jrl.training.scoring import played_metrics
from jrl.training.task import make_task

# Each sweep holds a lock, and a process may open about a thousand files.
MAX_SWEEPS = 500
RANDOM_EPISODES = 256


def labelled(given: Any, kind: str, name: Callable[[Any], str]) -> dict[str, Any]:
    """Return a dict by label, from a dict, a list or a single one."""
    if isinstance(given, Mapping):
        pairs = [(str(label), each) for label, each in given.items()]
    else:
        pairs = [(name(x), x) for x in (given if _is_list(given) else [given])]
    if not pairs:
        raise ValueError(f"There are no {kind}s. Give a list of them, or a dict by label.")
    for label in (label for label, count in Counter(x for x, _ in pairs).items() if count > 1):
        raise ValueError(f"Two {kind}s are called {label!r}. Give a dict, with a label for each.")
    return dict(pairs)


def read_tasks(
    envs: Any,
    algorithms: Collection[Any],
    eval_env: Any = None,
    data: Any = None,
    opponents: Any = None,
) -> dict[str, Env]:
    """Return the envs by label. `eval_env` and `data` are one for all tasks, or a dict by task."""
    count = len(envs) if isinstance(envs, Mapping) or _is_list(envs) else 1
    if (sweeps := count * len(algorithms)) > MAX_SWEEPS:
        raise ValueError(f"That asks for {sweeps:,} sweeps, but the limit is {MAX_SWEEPS}.")

    def made(env: Any) -> Any:
        return env if isinstance(env, Dataset) else make(env)

    if isinstance(envs, Mapping):
        envs = {label: made(env) for label, env in envs.items()}
    else:
        envs = [*map(made, envs if _is_list(envs) else [envs])]
    envs = labelled(envs, "task", lambda x: x.spec.name)
    scorers, logs = optional(eval_env, envs, "eval_env"), optional(data, envs, "data")
    # An algorithm may be a dict with one for each task.
    listed = [
        x for each in algorithms for x in (each.values() if isinstance(each, Mapping) else [each])
    ]
    return {k: make_task(listed, x, scorers[k], logs[k], opponents) for k, x in envs.items()}


def for_each(value: Any, tasks: Any, name: str, default: Any = None) -> dict[str, Any]:
    """Return a value for each task, from one for all or from a dict by task."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(tasks, value)
    given = {find(label, tasks, f"task in {name}"): each for label, each in value.items()}
    for task in (task for task in tasks if task not in given and default is None):
        raise ValueError(f"{name} has nothing for the task {task!r}.")
    return {task: given.get(task, default) for task in tasks}


def optional(value: Any, tasks: Any, name: str) -> dict[str, Any]:
    """Like `for_each`, with None for the tasks that a dict leaves out."""
    return {k: None if x is ... else x for k, x in for_each(value, tasks, name, ...).items()}


def find(label: Any, labels: Any, kind: str) -> str:
    """Return `label`, or the one of `labels` that differs from it in letter case alone."""
    near = [x for x in labels if x == str(label)]
    near = near or [x for x in labels if x.lower() == str(label).strip().lower()]
    if len(near) != 1:
        raise unknown_name(label, labels, kind)
    return near[0]


def read_references(references: Any, tasks: Any) -> dict[str, list[float]]:
    """Return the scores that count as 0 and as 1, for the tasks that have them."""
    if references is not None and not isinstance(references, Mapping):
        raise ValueError(f"references must be like {{task: (low, high)}}, not {references!r}.")
    read = {}
    for task, pair in for_each(references or {}, tasks, "references", ...).items():
        if pair is not ...:
            read[task] = [as_float(x, f"A reference of {task}") for x in np.ravel(pair)]
            if (
                len(set(read[task])) != 2
                or len(read[task]) != 2
                or not np.isfinite(read[task]).all()
            ):
                raise ValueError(
                    f"The references of {task} must be two unequal numbers, not {pair!r}."
                )
    return read


def random_play(env: Env, episodes: int) -> dict[str, float]:
    """Return what random actions score, under the names that an evaluation has."""
    if not is_playable(env):
        return {}
    episodes = episodes if is_on_host(env) else max(episodes, RANDOM_EPISODES)
    return mean_scores("random", env, jax.random.key(0), episodes)


def mean_scores(player: Any, env: Env, key: Any, episodes: int) -> dict[str, float]:
    """Return what a player scores, under the names that an evaluation has."""
    played = played_metrics(*seat(player, env, False), key, episodes)
    scores = totals(played) | {f"return_{k}": x for k, x in by_group(played["return"]).items()}
    return {f"eval_{name}": float(np.mean(x)) for name, x in scores.items()}


def chance_of(random: Mapping[str, float], metric: str) -> float:
    """Return what `random_play` scored in `metric`, or NaN if it has no such thing."""
    return random.get(re.sub("^train_", "eval_", metric), np.nan)


def scale(seen: Any, random: Mapping[str, float], metric: str, sign: int) -> tuple[float, float]:
    """Return what counts as 0 and as 1: random play, and the best that was `seen`.

    If nothing beat random play, or that has no such metric, the worst that was seen counts as 0.
    """
    merits = sign * np.ravel(seen).astype(float)
    merits = merits[np.isfinite(merits)]
    chance = sign * chance_of(random, metric)
    if not merits.size:
        merits = np.nan_to_num([chance])
    low = chance if merits.max() > chance else merits.min()
    return sign * low, sign * (merits.max() if merits.max() > low else low + 1)


def folder_of(label: str) -> str:
    """Return a name that any file system takes, and that no other label has."""
    return f"{re.sub(r'[^a-z0-9]+', '-', label.lower()).strip('-')[:40]}_{digest(label)[:6]}"


def _is_list(given: Any) -> bool:
    # What `gymnax.make` returns is one env.
    is_pair = (
        isinstance(given, tuple) and len(given) == 2 and hasattr(given[1], "max_steps_in_episode")
    )
    return isinstance(given, list | tuple | np.ndarray) and not is_pair
