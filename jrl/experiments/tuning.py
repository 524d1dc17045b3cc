"""Searching for an algorithm's settings."""

import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jrl.algorithms import Algorithm
from jrl.core.inputs import as_int, as_path, as_switch, is_many
from jrl.experiments.bookkeeping.fingerprints import jax_settings
from jrl.experiments.bookkeeping.named import named, task_of
from jrl.experiments.bookkeeping.searches import Journal, sampler_terms
from jrl.experiments.campaign import Audience, growing
from jrl.experiments.comparing import compare
from jrl.experiments.planning import tasks
from jrl.experiments.planning.axes import MAX_RUNS, read_seeds
from jrl.experiments.planning.changes import own_settings
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.search import INVALID, Sampler
from jrl.experiments.planning.space import Choices, corners, fault_at, read_space
from jrl.experiments.planning.verdict import Verdict
from jrl.experiments.reporting import progress as progresses
from jrl.experiments.reporting.results import Results
from jrl.experiments.reporting.tuned import Outcome, Tuned
from jrl.experiments.searching import Search
from jrl.experiments.sweeping import sweep
from jrl.regimes.parts.episodes import as_episodes
from jrl.storage.plain import holds_own, plain
from jrl.training.checks import check_algorithm
from jrl.training.opponents import in_league
from jrl.training.run import EVAL_EPISODES
from jrl.training.watching import Callback

MAX_TRIALS, MAX_FINALISTS = 10_000, 32


def tune(
    algo: Algorithm[Any] | str,
    env: Any,
    *,
    steps: int | Mapping[str, int],
    space: Mapping[str, Any] | None = None,
    trials: int = 64,
    seeds: int | Iterable[int] = 3,
    finalists: int = 4,
    fresh_seeds: int | Iterable[int] | None = None,
    metric: str | Mapping[str, str] | None = None,
    references: Mapping[str, tuple[float, float]] | None = None,
    sampler: Any = "tpe",
    sampler_seed: int = 0,
    batch: int = 8,
    stop_early: bool = True,
    eval_episodes: int = EVAL_EPISODES,
    data: Any = None,
    eval_env: Any = None,
    opponents: Any = None,
    directory: str | Path | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    tensorboard: str | Path | None = None,
    wandb: str | Mapping[str, Any] | None = None,
) -> Tuned:
    """Search `space` with Optuna, and return the winner if it beats `algo` on fresh seeds.

    The first trial is `algo` as it is. A trial's score is the mean over its seeds of the final
    `metric`, and the best get more seeds before one is chosen. With a `directory`, the same
    call carries on after a kill, and a call with more `trials` goes on from the last. After
    Ctrl-C or an error it carries on even without one. The arguments not listed here are those of
    `sweep` and `compare`.

    Args:
        algo: The algorithm, with the settings that are not searched. A name means the preset
            for one task, or else the defaults.
        env: One task, or several as for `compare`. Their scores are then normalised, from random
            play to the best of the first batch unless there are `references`, and averaged.
        space: For each field of the algorithm or its encoder, a range such as
            `{"low": 1e-4, "high": 1e-2, "log": True}`, which may have a `"step"`; a list of
            choices, or a dict of labelled ones; or one of Optuna's distributions. Left out, it
            reaches from a quarter to four times each of the algorithm's main float settings.
        trials: The number of trials, with the start.
        seeds: The seeds that every trial trains with: a count, or the seeds themselves.
        finalists: The best trials that train on as many more seeds, and on at least 3. The
            better half then does so again, until one is left.
        fresh_seeds: Those of the winner and the start. A count takes the seeds that follow the
            highest above. With one, nothing can be shown. Left out, there are 16, which are
            doubled up to 64 while it is in doubt which of the two is better.
        sampler: `"tpe"`, `"random"`, or any of Optuna's samplers.
        sampler_seed: The seed of a sampler that is given by name.
        batch: Trials that are chosen at once and train together. On an accelerator, take more.
        stop_early: At a quarter and at half of its steps, stop a trial that is below the median
            of all that came so far. Schedules always span the whole of `steps`.
    """
    folder = None if directory is None else as_path(directory)
    audience = Audience.create(progress, callback, tensorboard, wandb, folder)
    trials, batch = as_int(trials, "trials", 1, MAX_TRIALS), as_int(batch, "batch", minimum=1)
    envs, seeds = tasks.read_tasks(env, [algo], eval_env, data, opponents), read_seeds(seeds)
    if isinstance(algo, str):
        task, *others = envs
        envs |= {} if others else {task: task_of([algo], envs[task], folder)}
        algo = named(algo, None if others else envs[task], folder).algo
    check_algorithm(algo := in_league(algo, opponents))
    if (runs := trials * len(seeds) * len(envs)) > MAX_RUNS:
        raise ValueError(f"The search asks for {runs:,} runs, but the limit is {MAX_RUNS:,}.")
    metrics = tasks.optional(metric, envs, "metric")
    for each in envs.values():
        algo.check_spec(each.spec)
        read = read_space(space, algo, each)
    search = Search(
        algo,
        envs,
        read,
        {task: as_int(x, "steps", 1) for task, x in tasks.for_each(steps, envs, "steps").items()},
        {task: Criterion.read(metrics[task], algo, envs[task]) for task in envs},
        tasks.read_references(references, envs),
        seeds,
        as_episodes(eval_episodes, "eval_episodes"),
        as_switch(stop_early, "stop_early"),
        as_int(finalists, "finalists", 1, MAX_FINALISTS),
    )
    designs = {task: _with_all_code(search, task) for task in envs}
    chooser = Sampler(sampler, sampler_seed, read, batch)
    terms = _terms(search) | sampler_terms(sampler, as_int(sampler_seed, "sampler_seed"))
    journal = Journal(folder, algo, designs, terms | {"batch": batch} | jax_settings())
    asked: list[Any] = journal.fresh_seeds if fresh_seeds is None else [fresh_seeds]
    fresh = [_fresh(each, search) for each in asked]
    counts = (
        len(seeds) * trials,
        *(n * len(x) for n, x in zip(search.fields, search.rematch_seeds, strict=True)),
    )
    title, total = f"Tuning {type(algo).__name__}", sum(counts) * sum(search.steps.values())
    options: dict[str, Any] = {"eval_episodes": eval_episodes, "progress": progress}
    options |= {"callback": callback, "tensorboard": tensorboard, "wandb": wandb}

    def afresh(number: int, seeds: list[int]) -> Any:
        algos, place = search.algorithm(search.trials[number]), journal.place(f"trial-{number}")
        given: dict[str, Any] = options | {"seeds": seeds, "directory": place}
        if len(envs) == 1:
            ((task, one),) = algos.items()
            return sweep(one, envs[task], steps=search.steps[task], **given)
        scoring: Any = {"steps": search.steps, "metric": metrics, "references": references}
        return compare({type(algo).__name__: algos}, envs, **given | scoring)

    with journal.kept(), growing():
        with progresses.meter(title, sum(counts) * len(envs), 0, total, audience.shown) as meter:
            search.run(trials, batch, chooser, journal, audience, meter)
            winner = search.winner(journal, audience, meter)
            meter.skip(max(0, total - meter.done))
        start = search.start
        rivals = (
            [winner]
            if start in (None, winner) or search.trials[start].state == INVALID
            else [winner, start]
        )
        for so_far in fresh:
            outcome = _outcome(search, rivals, [afresh(number, so_far) for number in rivals])
            if not outcome.verdict.is_in_doubt:
                break
    return Tuned(outcome)


def _outcome(search: Search, rivals: list[int], results: list[Any]) -> Outcome:
    """`rivals` are the numbers of the winner, and of the start if the two met on fresh seeds."""

    def by_task(found: Any) -> dict[str, Results]:
        label = type(search.algo).__name__
        return {x: found if isinstance(found, Results) else found[label, x] for x in search.envs}

    def merits(found: Any) -> list[float]:
        last = {
            t: x.scores(str(search.criteria[t])).values[:, -1] for t, x in by_task(found).items()
        }
        return [
            search.merit_of(dict(zip(last, x, strict=True)))
            for x in zip(*last.values(), strict=True)
        ]

    failed = [sum(len(x.diverged) for x in by_task(each).values()) for each in results]
    verdict = Verdict()
    if len(rivals) == 2:
        verdict = Verdict.of(merits(results[0]), merits(results[1]), *failed)
    kept = rivals[0 if verdict.improved else -1]
    task, env = next(iter(search.envs.items()))
    algos = {number: search.algorithm(search.trials[number])[task] for number in rivals}
    own = own_settings(algos[kept], env)
    return Outcome(
        search.trials,
        [search.standing(x, x.rounds) if x.scores else math.nan for x in search.trials],
        search.space,
        search.criteria,
        algos,
        dict(zip(rivals, results, strict=True)),
        {name: own[name] for name in search.space},
        kept,
        verdict,
    )


def _fresh(given: Any, search: Search) -> list[int]:
    fresh, used = read_seeds(given, "fresh_seeds"), search.seeds
    if not is_many(given):
        fresh = read_seeds(max(used) + 1 + seed for seed in fresh)
    for seed in sorted(set(fresh) & set(used)):
        raise ValueError(f"Seed {seed} is in both seeds and fresh_seeds, so it would not be fresh.")
    for seed in sorted(set(fresh).intersection(itertools.chain(*search.rematch_seeds))):
        raise ValueError(f"Seed {seed} serves the finalists, so it would not be fresh.")
    return fresh


def _with_all_code(search: Search, task: str) -> Design:
    """Return a design with a trial for each choice that is an object of the user's."""
    points, where = corners(search.space), (search.algo, search.envs[task])

    def valid(choice: dict[str, Any]) -> list[dict[str, Any]]:
        fitting = (x | choice for x in points if not fault_at(x | choice, *where))
        return list(itertools.islice(fitting, 1))

    if not (usual := valid({})):
        raise ValueError(fault_at(points[0], *where))
    for name, each in search.space.items():
        for x in each.ends if isinstance(each, Choices) else ():
            usual += valid({name: x}) if holds_own(plain(x)) else []
    return search.design(task, usual)


def _terms(search: Search) -> dict[str, Any]:
    """Return what a stored search must have had too."""
    space = {
        name: plain(each.ends) if isinstance(each, Choices) else each._asdict()
        for name, each in search.space.items()
    }
    return {
        "tasks": list(search.envs),
        "space": space,
        "steps": search.steps,
        "metric": {task: str(each) for task, each in search.criteria.items()},
        "references": search.references,
        "seeds": search.seeds,
        "eval_episodes": search.episodes,
        "stop_early": search.stops_early,
    }
