"""Every grid point with its plan, to be trained with every seed."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh

from jrl.algorithms import Algorithm
from jrl.core.compile_keys import signature
from jrl.core.inputs import as_int, as_switch, strong_types
from jrl.core.mesh import spans_hosts
from jrl.envs import Env, make
from jrl.envs.makers import required
from jrl.envs.making import is_function
from jrl.experiments.planning import grid as grids
from jrl.experiments.planning import trials
from jrl.experiments.planning.axes import read_axes, read_seeds
from jrl.experiments.planning.changes import ENV
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.grid import Point, Track
from jrl.experiments.planning.outline import Outline, RunId
from jrl.regimes.parts.episodes import as_episodes
from jrl.spaces.definitions import map_spaces
from jrl.spaces.readings import Marks, is_picture, marks_of, with_channels
from jrl.training.checks import check_algorithm, check_fit, check_memory
from jrl.training.plan import Plan, Position, round_size
from jrl.training.run import as_played, marked, transferred
from jrl.training.spreading import check_divides
from jrl.training.transfer import Weights


class Job(NamedTuple):
    """One run to do."""

    algo: Algorithm[Any]
    env: Env
    id: RunId


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """A checked sweep. A point is made when it is needed, so that a large grid starts at once.

    Attributes:
        variants: The first point of each variant.
        plans: The plan of each variant.
        weights: What every run starts from, if not from scratch.
        marks: What those weights impose on the reading of observations.
        keep_best: What a run's best policy is chosen by, if that is kept.
        scores_start: The policy is evaluated before training too, for the start of its curve.
        meshes: If each run has several devices, the groups of them that train side by side.
    """

    outline: Outline
    variants: list[Point]
    plans: list[Plan]
    episodes: int
    weights: Weights | None
    marks: list[Marks]
    keep_best: Criterion | None
    scores_start: bool
    meshes: tuple[Mesh, ...] = ()

    @classmethod
    def create(
        cls,
        algo: Any,
        env: Any,
        grid: Any,
        seeds: Any,
        steps: Any,
        evaluations: Any,
        episodes: Any,
        start_from: Any = None,
        keep_best: Any = False,
        track: Track = lambda items, count: items,
        meshes: tuple[Mesh, ...] = (),
    ) -> Self:
        steps, seeds = as_int(steps, "steps", minimum=1), read_seeds(seeds)
        episodes = as_episodes(episodes, "eval_episodes")
        check_algorithm(algo)
        env, grid = make(env), {} if grid is None else grid
        read = _of_trials if isinstance(grid, list | tuple) else _of_grid
        variants, shape = read(algo, env, grid, len(seeds), track)
        weights, marks, best, devices = None, [], None, meshes[0].size if meshes else 1
        for variant in track(variants, len(variants)):
            for mesh in meshes[:1]:
                check_divides(variant.algo, variant.env, mesh)
            check_memory(variant.algo, _in_any_order(variant.env), episodes, devices=devices)
            if start_from is not None:
                trained, weights = transferred(start_from, *variant)
                marks = marks_of(trained.spec)
            for metric in _metrics_to_keep(keep_best):
                best = Criterion.read(metric, *variant)
        if start_from is not None:
            variants = [x._replace(env=as_played(x.env, start_from.state)) for x in variants]
        coarsest = max((variant.algo for variant in variants), key=round_size)
        evaluations = len(Plan.create(coarsest, steps, evaluations).stops)
        begin = Position(trained=start_from is not None)
        plans = [Plan.create(variant.algo, steps, evaluations, begin) for variant in variants]
        shape |= {"seeds": seeds, "steps": steps, "evaluated_at": [plan.steps for plan in plans]}
        outline = Outline(type(algo).__name__, env.name, **shape)
        weights = jax.device_get(weights)
        return cls(
            outline, variants, plans, episodes, weights, marks, best, evaluations > 1, meshes
        )

    @property
    def spans_hosts(self) -> bool:
        """Whether all processes train each run together."""
        return any(map(spans_hosts, self.meshes))

    def readings(self, algo: Algorithm[Any], env: Env) -> Env:
        """Return one of the design's envs as the networks of new runs read it."""
        return marked(env, self.marks)

    def point(self, index: int) -> Point:
        variant = self.variants[self.outline.variant(index)]
        return variant.with_floats(self.outline.floats_at(index))

    def plan(self, index: int) -> Plan:
        return self.plans[self.outline.variant(index)]

    def jobs(self, runs: list[RunId]) -> list[Job]:
        points = {index: self.point(index) for index in {index for index, _ in runs}}
        return [Job(*points[run[0]], run) for run in runs]

    def runs(self) -> list[RunId]:
        return [(index, seed) for index in range(self.outline.size) for seed in self.outline.seeds]

    def variants_of(self, runs: list[RunId]) -> list[int]:
        return self.outline.variant(np.array([index for index, _ in runs], int)).tolist()

    def by_program(self, runs: list[RunId]) -> list[list[RunId]]:
        """Group the runs that differ only in what is traced."""
        numbers: dict[Any, int] = {}
        programs = [
            numbers.setdefault(signature(strong_types(x)), len(numbers)) for x in self.variants
        ]
        groups = defaultdict(list)
        for run, variant in zip(runs, self.variants_of(runs), strict=True):
            groups[programs[variant]].append(run)
        return list(groups.values())


def first_env(env: Any, grid: Any) -> Any:
    """Call a function with the grid's first values for the arguments that it cannot do without."""
    if not (is_function(env) and required(env)):
        return env
    is_listed = isinstance(grid, list | tuple) and grid
    axes, firsts = grid[0] if is_listed else grid, {}
    for name, values in axes.items() if isinstance(axes, Mapping) else ():
        if is_listed:
            firsts[str(name).lower()] = values
        elif isinstance(values, Collection) and len(values):
            each = values.values() if isinstance(values, Mapping) else values
            firsts[str(name).lower()] = next(iter(each))
    needed = {name: (ENV + name).lower() for name in required(env)}
    return make(env, **{name: firsts[axis] for name, axis in needed.items() if axis in firsts})


def _in_any_order(env: Env) -> Env:
    """Stored work may settle where a picture's channels are, so no doubt of that counts yet."""

    def settled(space: Any) -> Any:
        is_open = is_picture(space) and not space._channels
        return with_channels(space, "guessed") if is_open else space

    observation = map_spaces(settled, env.spec.observation)
    return dataclasses.replace(env, spec=env.spec.replace(observation=observation))


def _of_grid(algo: Any, env: Env, grid: Any, seeds: int, track: Track) -> tuple[list[Point], Any]:
    axes, variants = read_axes(algo, env, grid, seeds), []
    for variant in grids.variants(algo, env, axes, track):
        for corner in grids.corners(variant, axes):
            check_fit(*corner)
        variants.append(variant)
    floats = {name: axis.values for name, axis in axes.items() if axis.traced}
    return variants, {"grid": grids.labels_of(axes, variants), "floats": floats}


def _of_trials(algo: Any, env: Env, grid: Any, seeds: int, track: Track) -> tuple[list[Point], Any]:
    listed = trials.read_trials(algo, env, grid, seeds)
    variants = list(trials.variants(algo, env, listed, track))
    for variant in variants:
        check_fit(*variant)
    axis = {trials.TRIAL: list(range(len(listed)))}
    return variants, {"grid": axis, "floats": {}, "trials": trials.labels_of(listed, variants)}


def _metrics_to_keep(keep_best: Any) -> list[str | None]:
    """Return none, or one, which is None for the usual."""
    if isinstance(keep_best, str) and keep_best.strip().lower() not in ("true", "false"):
        return [keep_best]
    return [None] * as_switch(keep_best, "keep_best")
