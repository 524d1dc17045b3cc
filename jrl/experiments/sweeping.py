"""Many runs with one call."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from jrl.algorithms import Algorithm
from jrl.envs import make
from jrl.experiments.batch import Job
from jrl.experiments.results import Results
from jrl.experiments.runner import Runner
from jrl.inputs import as_int
from jrl.training.run import EVAL_EPISODES, EVALUATIONS, check_fit

MAX_RUNS = 1_000_000


def sweep(
    algo: Algorithm[Any],
    env: Any,
    *,
    steps: int,
    seeds: int | Iterable[int] = 8,
    evaluations: int = EVALUATIONS,
    eval_episodes: int = EVAL_EPISODES,
    progress: bool = True,
) -> Results:
    """Train one run for each seed, on all cores or in one `vmap` on an accelerator.

    Args:
        algo: An algorithm, such as `jrl.DQN()`.
        env: Anything that `jrl.make` accepts.
        steps: Environment transitions of each run, rounded up to a whole round of collection.
        seeds: A count, or the seeds themselves. Seed `s` trains with `jax.random.key(s)`.
        evaluations: Points in the history, evenly spaced, and at most one to a round.
        eval_episodes: Greedy episodes behind each point.
        progress: Show a progress bar.
    """
    env, steps, seeds = make(env), as_int(steps, "steps", minimum=1), _seed_list(seeds)
    episodes = as_int(eval_episodes, "eval_episodes", minimum=1)
    check_fit(algo, env)
    runner = Runner([Job(algo, env, seed) for seed in seeds], steps, evaluations, episodes)
    title = f"{type(algo).__name__} on {env.name}"
    with tqdm(
        desc=title, total=runner.transitions, unit="step", unit_scale=True, disable=not progress
    ) as bar:
        results = Results.from_runs(dict(zip(seeds, runner.run(bar), strict=True)))
    if results.diverged:
        warnings.warn(
            f"{title} met NaN or infinity with {', '.join(results.diverged)}. "
            "Statistics and plots leave those runs out.",
            RuntimeWarning,
            stacklevel=2,
        )
    return results


def _seed_list(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        seeds = range(as_int(seeds, "seeds", minimum=1))
    if isinstance(seeds, range) and len(seeds) > MAX_RUNS:
        raise ValueError(f"seeds asks for {len(seeds):,} runs, but the limit is {MAX_RUNS:,}.")
    listed = [as_int(seed, "A seed", minimum=0) for seed in seeds]
    if not listed:
        raise ValueError("seeds is empty. Give a count, or a list of whole numbers.")
    if max(listed) >= 2**32:
        raise ValueError(f"A seed must be below 2**32, not {max(listed)}.")
    for seed, count in Counter(listed).items():
        if count > 1:
            raise ValueError(f"seeds holds {seed} more than once. Each seed is one run.")
    return listed
