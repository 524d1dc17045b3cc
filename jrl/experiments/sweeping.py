"""Many runs with one call."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from jrl.algorithms import Algorithm
from jrl.core import hosts, signals
from jrl.core.compile_keys import Static
from jrl.core.inputs import as_path, as_switch
from jrl.envs.env import is_on_host
from jrl.experiments.planning.design import Design
from jrl.experiments.planning.outline import RunId
from jrl.experiments.reporting import progress as progresses
from jrl.experiments.reporting.cautions import cautions
from jrl.experiments.reporting.results import Results
from jrl.experiments.running.runner import Runner
from jrl.experiments.stores import directory as directories
from jrl.experiments.stores.record import jax_settings
from jrl.experiments.stores.store import History, Store
from jrl.training.run import EVAL_EPISODES, EVALUATIONS, Run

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
    start_from: Run | None = None,
) -> Results:
    """Train one run for each seed and grid point, on all cores, devices and hosts.

    After Ctrl-C, the same call carries on. With a `directory` it does so after a kill too,
    and SIGTERM first writes a checkpoint.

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
        progress: Show a bar or, if standard error is a file, a line for each evaluation.
        start_from: A run or a bare policy that every run begins with, as in `jrl.train`.
    """
    if not (callback is None or callable(callback)):
        raise ValueError(f"callback must be a function of (labels, point), not {callback!r}.")
    shown = as_switch(progress, "progress")
    track = {"track": progresses.planning} if shown else {}
    design = Design.create(
        algo, env, grid, seeds, steps, evaluations, eval_episodes, start_from, **track
    )
    opened = (
        _in_memory(design) if directory is None else directories.claim(as_path(directory), design)
    )
    if jax.distributed.is_initialized():
        signals.reclaim()
    try:
        with opened as store:
            histories = _finish(design, store, callback, shown)
    except signals.Stopped as stop:
        stopped = stop
    else:
        results = Results(design.outline, histories, store, design.point)
        for caution in cautions(design, results):
            warnings.warn(f"{design.outline.title} {caution}", RuntimeWarning, stacklevel=2)
        return results
    stopped.deliver()


def _finish(
    design: Design, store: Store, callback: Callback | None, shown: bool
) -> dict[RunId, History]:
    """Train this host's share of the runs, and return the histories of all."""
    outline, runs = design.outline, hosts.share(design.runs())
    groups = design.by_program([run for run in runs if not store.get(run).finished])
    left = sum(outline.steps_at(group[0][0])[-1] * len(group) for group in groups)
    begun = [store.get(run) for run in runs if run in store.progress]
    done, total = sum(x.steps for x in begun), left + sum(x.steps for x in begun if x.finished)
    with progresses.meter(outline, done, total, shown) as meter:

        def report(transitions: int, points: dict[RunId, dict[str, Any]]) -> None:
            meter.update(transitions, points)
            if callback is not None:
                for (index, seed), point in points.items():
                    callback(outline.labels(index) | {"seed": seed}, point)

        for group in groups:
            runner = Runner(group, design, store)
            lanes = runner.compile()
            meter.begin()
            runner.run(lanes, report)
    shares = hosts.gather([(run, store.progress[run].history) for run in runs])
    return {(point, seed): history for share in shares for (point, seed), history in share}


@contextlib.contextmanager
def _in_memory(design: Design) -> Iterator[Store]:
    """Yield a fresh store, or that of the same sweep if it was interrupted."""
    outline = design.outline
    axes = sorted(outline.grid.items()), sorted(outline.floats.items())
    counts = outline.steps, design.episodes
    key = Static((design.variants, design.plans, design.weights, axes, counts, jax_settings()))
    store = _interrupted.pop(key, None) or Store(design.readings)
    try:
        yield store
    except BaseException as error:
        is_stop = isinstance(error, KeyboardInterrupt | signals.Stopped)
        if is_stop or is_on_host(design.variants[0].env):
            _interrupted.clear()
            _interrupted[key] = store
        raise
