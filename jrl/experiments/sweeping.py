"""Many runs with one call."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jrl.algorithms import Algorithm
from jrl.core.inputs import as_path
from jrl.data import Dataset
from jrl.experiments.campaign import Audience, Part, conduct, read_keep_replay, warn_about
from jrl.experiments.planning.design import Design, first_env
from jrl.experiments.reporting.results import Results, play_randomly
from jrl.experiments.running.placement import meshes_for
from jrl.training.opponents import in_league
from jrl.training.run import EVAL_EPISODES, EVALUATIONS, Run, starting_from
from jrl.training.task import make_task
from jrl.training.watching import Callback


def sweep(
    algo: Algorithm[Any],
    env: Any,
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    directory: str | Path | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    start_from: Run | None = None,
    data: Dataset | None = None,
    eval_env: Any = None,
    opponents: Any = None,
    devices: Any = None,
    keep_best: bool | str = False,
    keep_replay: bool | None = None,
    tensorboard: str | Path | None = None,
    wandb: str | Mapping[str, Any] | None = None,
    videos: int = 0,
) -> Results:
    """Train one run for each seed and grid point, on all cores, devices and hosts.

    After Ctrl-C, the same call carries on. With a `directory` it does so after a kill too,
    and SIGTERM first writes a checkpoint.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts, or for an offline algorithm a `Dataset`.
        steps: Environment transitions of each run, rounded up to a whole round of collection.
        seeds: A count, or the seeds themselves. Seed `s` trains with `jax.random.key(s)`.
        grid: A list of values, or a dict of labelled ones, for each field to vary: `"gamma"`,
            `"encoder.hidden_layer_dims"`, or `"env_gravity"` for one of the environment. Or a
            list of trials, each a dict of such settings, which gives the dimension `"trial"`.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
        directory: Where to keep settings, checkpoints and results.
        callback: Called as `callback(labels, point)` on the calling thread for each evaluation,
            with the run's seed and grid labels, and that point of its history. One that needs a
            third argument gets the run at that point too, as a bare policy.
        progress: Show a bar or, if standard error is a file, a line for each evaluation.
        start_from: A run or a bare policy that every run begins with, as in `jrl.train`.
        data, eval_env, opponents: As in `jrl.train`. All runs share one copy of a data set.
        devices: Split each run as `jrl.train` does. With a count, a host's devices form groups of
            that many, and each group trains one run at a time.
        keep_best: Keep each run's policy at its highest `eval_return`, for `Results.best_run`.
            Or name the metric, with a minus before it if the lowest is best: `"-eval_length"`.
        keep_replay: Keep finished runs' replay buffers, for `jrl.resume`. Left out, they are kept
            in a `directory`, and without one if they total 500 MB or less.
        tensorboard: A folder in which to log each run for TensorBoard.
        wandb: A project of Weights & Biases to log each run to, or arguments of `wandb.init`.
        videos: How many episodes of each grid point's first seed the loggers get, evenly spaced
            over the evaluations and ending with the last.
    """
    folder = None if directory is None else as_path(directory)
    audience = Audience.create(progress, callback, tensorboard, wandb, folder, videos)
    algo = in_league(starting_from(start_from, algo), opponents)
    env = make_task([algo], first_env(env, grid), first_env(eval_env, grid), data, opponents)
    options = seeds, steps, evaluations, eval_episodes, start_from, keep_best
    keep_replay = read_keep_replay(keep_replay)
    design = Design.create(algo, env, grid, *options, audience.track, meshes_for(devices))
    part = Part(design, folder, {}, keep_replay)
    results = conduct([part], audience, lambda campaign: campaign.finish(part.title))
    play_randomly(results[0], part.design.episodes, folder)
    warn_about([part], results, "Those runs count as the worst.")
    return results[0]
