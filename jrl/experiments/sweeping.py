"""Many runs with one call."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from jrl.algorithms import Algorithm
from jrl.experiments import directory as directories
from jrl.experiments import hosts
from jrl.experiments.cautions import cautions
from jrl.experiments.design import Design, Job
from jrl.experiments.program import signature
from jrl.experiments.results import Results
from jrl.experiments.runner import Runner
from jrl.experiments.store import Store
from jrl.inputs import as_path, strong_types
from jrl.static import Static
from jrl.training.run import EVAL_EPISODES, EVALUATIONS

Callback = Callable[[dict[str, Any], dict[str, Any]], Any]

# The latest sweep that was interrupted and had no directory.
_interrupted: dict[Static[Any], Store] = {}


def sweep(
    algo: Algorithm[Any],
    env: Any,
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    grid: Mapping[str, Any] | None = None,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    directory: str | Path | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Results:
    """Train one run for each seed and grid point, on all cores, devices and hosts.

    After Ctrl-C, the same call carries on. With a `directory` it does so after a kill too.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts.
        steps: Environment transitions of each run, rounded up to a whole round of collection.
        seeds: A count, or the seeds themselves. Seed `s` trains with `jax.random.key(s)`.
        grid: A list of values, or a dict of labelled ones, for each field to vary: `"gamma"`,
            `"encoder.hidden_layer_dims"`, or `"env_gravity"` for one of the environment.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
        directory: Where to keep settings, checkpoints and results.
        callback: Called as `callback(labels, point)` on the calling thread for each evaluation,
            with the run's seed and grid labels, and that point of its history.
        progress: Show a progress bar.
    """
    design = Design.create(algo, env, grid, seeds, steps, evaluations, eval_episodes)
    if not (callback is None or callable(callback)):
        raise ValueError(f"callback must be a function of (labels, point), not {callback!r}.")
    outline, jobs = design.outline, hosts.share(design.jobs)
    title = f"{outline.algorithm} on {outline.env}"
    opened = (
        _in_memory(design) if directory is None else directories.claim(as_path(directory), design)
    )
    with opened as store:
        goal = {job.id: outline.evaluated_at[job.id[0]][-1] for job in jobs}
        unfinished = [job for job in jobs if store.steps(job) < goal[job.id]]
        runners = [Runner(group, design, store) for group in _by_program(unfinished)]
        counts = {"initial": sum(map(store.steps, jobs)), "total": sum(goal.values())}
        with tqdm(desc=title, **counts, unit="step", unit_scale=True, disable=not progress) as bar:

            def report(transitions: int, evaluations: list[tuple[Job, dict[str, Any]]]) -> None:
                bar.update(transitions)
                if callback is not None:
                    for job, point in evaluations:
                        callback(design.points[job.id[0]].labels | {"seed": job.id[1]}, point)

            for runner in runners:
                runner.run(report)
        shares = hosts.gather([(job.id, store.progress[job.id].history) for job in jobs])
    histories = {(point, seed): history for share in shares for (point, seed), history in share}
    results = Results(outline, histories, store, design.settings)
    for caution in cautions(design, results):
        warnings.warn(f"{title} {caution}", RuntimeWarning, stacklevel=2)
    return results


@contextlib.contextmanager
def _in_memory(design: Design) -> Iterator[Store]:
    """Yield a fresh store, or that of the same sweep if it was interrupted."""
    key = Static((design.points, design.plans, design.outline.steps, design.episodes))
    store = _interrupted.pop(key, None) or Store()
    # The first meeting of hosts times out quickly, so it cannot wait for the end of training.
    hosts.meet()
    try:
        yield store
    except KeyboardInterrupt:
        _interrupted.clear()
        _interrupted[key] = store
        raise


def _by_program(jobs: list[Job]) -> list[list[Job]]:
    """Group the jobs that differ only in what is traced."""
    programs, groups = {}, defaultdict(list)
    for job in jobs:
        if job.id[0] not in programs:
            programs[job.id[0]] = signature(strong_types((job.algo, job.env)))
        groups[programs[job.id[0]]].append(job)
    return list(groups.values())
