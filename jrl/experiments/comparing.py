"""Several algorithms on several tasks."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.core.frozen import left_out
from jrl.core.inputs import as_path, match_name
from jrl.envs import Env
from jrl.experiments.bookkeeping import studies
from jrl.experiments.bookkeeping.named import named, task_of
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.campaign import (
    Audience,
    Campaign,
    Part,
    conduct,
    read_keep_replay,
    warn_about,
)
from jrl.experiments.planning import players, tasks
from jrl.experiments.planning.axes import MAX_RUNS, read_seeds
from jrl.experiments.planning.changes import configs_of, own_settings
from jrl.experiments.planning.criterion import SCORES, Criterion
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.labels import short_label
from jrl.experiments.reporting.results import Results
from jrl.experiments.reporting.study import Study
from jrl.regimes.parts.episodes import as_episodes
from jrl.training.opponents import in_league
from jrl.training.run import EVAL_EPISODES, EVALUATIONS
from jrl.training.watching import Callback


def compare(
    algorithms: Any,
    envs: Any,
    *,
    steps: int | Mapping[Any, int] | None = None,
    seeds: int | Iterable[int] = 8,
    metric: str | Mapping[str, str] | None = None,
    references: Mapping[str, tuple[float, float]] | None = None,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    data: Any = None,
    eval_env: Any = None,
    opponents: Any = None,
    directory: str | Path | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    keep_best: bool | str = False,
    keep_replay: bool | None = None,
    tensorboard: str | Path | None = None,
    wandb: str | Mapping[str, Any] | None = None,
    videos: int = 0,
) -> Study:
    """Sweep every algorithm on every task, on all cores, devices and hosts.

    With a `directory`, the same call carries on after a kill, and a call with another algorithm,
    task or seed trains only what is new. The arguments not listed here are those of `sweep`.

    Args:
        algorithms: A dict by label, or a list. Each is an algorithm, a dict with one for each
            task, or a name such as `"ppo"`: the task's preset if it has one, or else the defaults.
            Work in `directory` keeps the settings that its name stood for when it began.
            `"random"`, a function `(key, obs) -> action` or a run is a baseline: it plays
            `eval_episodes` for each seed, and its curves are flat.
        envs: The tasks, as a list of what `jrl.make` accepts or as a dict by label.
        steps: The transitions of each run: one number, or a dict by task or by `(algorithm, task)`.
            Left out, every algorithm must be the name of a preset, and has that preset's steps.
        metric: What is compared, with a minus before it if less is better. Or a dict by task.
        references: For any of the tasks, the scores that count as 0 and as 1. For the others they
            are those of random play and of the best evaluation of any run.
        data, eval_env: As in `jrl.train`: one for all tasks, or a dict by task.
        opponents: As in `jrl.train`, for all tasks.
    """
    folder = None if directory is None else as_path(directory)
    audience = Audience.create(progress, callback, tensorboard, wandb, folder, videos)
    algorithms, seeds = tasks.labelled(algorithms, "algorithm", _name), read_seeds(seeds)
    envs = tasks.read_tasks(envs, algorithms.values(), eval_env, data, opponents)
    if (runs := len(algorithms) * len(envs) * len(seeds)) > MAX_RUNS:
        raise ValueError(f"The comparison asks for {runs:,} runs, but the limit is {MAX_RUNS:,}.")
    envs = {task: _task(algorithms, envs, task, folder) for task in envs}
    budgets = _by_pair(steps, algorithms, envs)
    shared, asked_for = dict[str, list[str]](), tasks.optional(metric, envs, "metric")
    scales = tasks.read_references(references, envs)
    keep_replay = read_keep_replay(keep_replay)
    episodes = as_episodes(eval_episodes, "eval_episodes")
    parts: dict[tuple[str, str], Part] = {}
    baselines: dict[tuple[str, str], Any] = {}
    for label, task in itertools.product(algorithms, envs):
        place = folder and studies.place(folder, label, task)
        with _named_errors(label, task):
            algo = tasks.for_each(algorithms[label], envs, "The dict")[task]
            if players.is_baseline(algo):
                baselines[label, task] = algo
                continue
            algo, usual = named(algo, envs[task], place) if isinstance(algo, str) else (algo, None)
            algo = in_league(algo, opponents)
            budget = usual if steps is None else budgets.get((label, task))
            if budget is None:
                raise ValueError("only a preset has steps of its own. Pass steps.")
            options = seeds, budget, evaluations, episodes, None, keep_best
            design = Design.create(algo, envs[task], None, *options)
            named_metric = Criterion.read(asked_for[task], algo, envs[task])
            shared.setdefault(task, []).append(str(named_metric))
        parts[label, task] = Part(design, place, {"algorithm": label, "task": task}, keep_replay)
    # Left out, a task's metric is one that all who play it have.
    metrics = asked_for | {task: max(own, key=_commonness) for task, own in shared.items()}
    for task in {task for _, task in baselines if asked_for[task] is None}:
        metrics[task] = "eval_return"
    for part in parts.values():
        asked, taken = part.design.outline.steps, part.design.plans[0].steps[-1]
        if taken > 1.1 * asked:
            message = f"{part.title} takes {taken:,} steps and not {asked:,}, to end a whole round."
            warnings.warn(message, stacklevel=2)
    stored = studies.stored_in(folder) if folder else None
    if folder and stored:
        for task, env in envs.items():
            studies.check_task(folder, stored, task, env)
            for label in algorithms:
                studies.check_kind(folder, stored, label, task, (label, task) in baselines)
    record: Record = {"seeds": seeds, "metric": metrics, "references": scales}
    record["settings"] = {label: {} for label in algorithms}
    for (label, task), part in parts.items():
        record["settings"][label][task] = _settings(part.design)
    # Before any training, so that a script's errors come early.
    for (label, task), player in baselines.items():
        if audience.shown:
            print(f"Scoring {label} on {task}", file=sys.stderr, flush=True)
        with _named_errors(label, task):
            before = studies.baseline_in(stored, label, task)
            entry = players.scored(player, envs[task], seeds, episodes, before)
            metrics[task] = str(players.criterion_of(metrics[task], entry, envs[task]))
        record.setdefault("baselines", {}).setdefault(label, {})[task] = entry

    def work(campaign: Campaign) -> list[Results]:
        known = stored["random"] if stored else {}
        record["random"] = {
            task: known.get(task) or tasks.random_play(env, episodes) for task, env in envs.items()
        }
        if folder and jax.process_index() == 0:
            studies.write(folder, record)
        return campaign.finish("Comparing") if parts else []

    results = conduct(list(parts.values()), audience, work)
    warn_about(list(parts.values()), results, "Those runs count as the worst.")
    return Study(record, dict(zip(parts, results, strict=True)))


def _commonness(metric: str) -> int:
    return SCORES.index(metric) if metric in SCORES else 0


@contextlib.contextmanager
def _named_errors(label: str, task: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{label} on {task}: {error}") from error


def _task(algorithms: dict[str, Any], envs: dict[str, Env], task: str, folder: Path | None) -> Env:
    """Return the task's env with its presets' keywords, which all algorithms then meet."""
    given = [
        each[label] if isinstance(each, Mapping) else each
        for each in algorithms.values()
        for label in (each if isinstance(each, Mapping) else [task])
        if tasks.find(label, envs, "task") == task
    ]
    begun = studies.places_of(folder, task)
    names = [x for x in given if isinstance(x, str) and not players.is_random(x)]
    return task_of(names, envs[task], *begun)


def _by_pair(steps: Any, algorithms: Any, envs: Any) -> dict[tuple[str, str], Any]:
    if isinstance(steps, Mapping) and all(isinstance(k, tuple) and len(k) == 2 for k in steps):
        return {
            (tasks.find(label, algorithms, "algorithm"), tasks.find(task, envs, "task")): each
            for (label, task), each in steps.items()
        }
    by_task = tasks.for_each(steps, envs, "steps")
    return {(label, task): by_task[task] for label in algorithms for task in envs}


def _name(algo: Any) -> str:
    if players.is_baseline(algo):
        return players.label_of(algo)
    if isinstance(algo, str):
        return ALGORITHMS[match_name(algo, [*ALGORITHMS, "random"], "algorithm")].__name__
    if not isinstance(algo, Algorithm):
        raise ValueError(f'An algorithm must be like jrl.DQN() or "dqn", not {algo!r}.')
    return type(algo).__name__


def _settings(design: Design) -> dict[str, Any]:
    """Return each setting's label, and whether it is the default."""
    algo, env = design.variants[0]
    given = {"class": type(algo)} | own_settings(algo, env) | configs_of(algo, env)
    usual = left_out(algo)
    for outer, config in configs_of(algo, env).items():
        usual |= {f"{outer}.{name}": value for name, value in left_out(config).items()}
    labels = {name: short_label(value) for name, value in given.items()}
    return {k: [x, k in usual and x == short_label(usual[k])] for k, x in labels.items()}
