"""What a sweep is asked to do, checked before any work starts."""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jrl.algorithms import Algorithm
from jrl.envs import Env, make
from jrl.experiments.grid import MAX_RUNS, Labels, Point, expand
from jrl.inputs import as_int
from jrl.training.checks import check_algorithm, check_fit
from jrl.training.stages import Plan

RunId = tuple[int, int]
"""The index of a run's grid point, and its seed."""


class Job(NamedTuple):
    """One run to do."""

    algo: Algorithm[Any]
    env: Env
    id: RunId

    @property
    def key(self) -> Array:
        return jax.random.key(self.id[1])


class Outline(NamedTuple):
    """The labels of a sweep's results, as plain data.

    Attributes:
        evaluated_at: For each grid point, the transitions done at each evaluation.
    """

    algorithm: str
    env: str
    grid: Labels
    seeds: list[int]
    steps: int
    evaluated_at: list[list[int]]


@dataclasses.dataclass(frozen=True)
class Design:
    """Every grid point with its plan, to be trained with every seed."""

    outline: Outline
    points: list[Point]
    plans: list[Plan]
    episodes: int

    @classmethod
    def create(
        cls, algo: Any, env: Any, grid: Any, seeds: Any, steps: Any, evaluations: Any, episodes: Any
    ) -> Self:
        env, steps, seeds = make(env), as_int(steps, "steps", minimum=1), _seed_list(seeds)
        check_algorithm(algo)
        labels, points = expand(algo, env, {} if grid is None else grid, len(seeds))
        for point in points:
            check_fit(point.algo, point.env)
        evaluations = min(len(Plan.create(p.algo, steps, evaluations).stops) for p in points)
        plans = [Plan.create(point.algo, steps, evaluations) for point in points]
        evaluated_at = [plan.steps for plan in plans]
        outline = Outline(type(algo).__name__, env.name, labels, seeds, steps, evaluated_at)
        return cls(outline, points, plans, as_int(episodes, "eval_episodes", minimum=1))

    def settings(self, point: int) -> tuple[Algorithm[Any], Env]:
        return self.points[point][:2]

    @property
    def jobs(self) -> list[Job]:
        return [
            Job(point.algo, point.env, (index, seed))
            for index, point in enumerate(self.points)
            for seed in self.outline.seeds
        ]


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
