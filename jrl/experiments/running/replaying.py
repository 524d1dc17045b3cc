"""Trying a population's schedule on fresh seeds, beside the settings that it began from."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jrl.core.inputs import strong_types
from jrl.core.programs import shelved
from jrl.envs.with_data import attached
from jrl.experiments.planning.changes import changed_algorithm
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.verdict import Verdict
from jrl.regimes.parts.loop import Loop, Rounds
from jrl.training import Run, stages
from jrl.training.checks import check_memory
from jrl.training.plan import Plan


class Advice(NamedTuple):
    """What to train a new run with.

    Attributes:
        schedule: The settings `[generations]` by name: the population's if they `improved` on the
            start, and otherwise the start's.
        chance, improved: As `Tuned` has them.
        scores: The final metric `[seeds]` of the `"winner"` and of the `"start"`.
    """

    schedule: dict[str, Array]
    chance: float
    improved: bool
    scores: dict[str, np.ndarray]


class Terms(NamedTuple):
    """How a population was trained. Its schedules span `steps`, even if it was stopped."""

    steps: int
    generations: int
    episodes: int
    criterion: Criterion


def advise(best: Run, schedules: list[Any], terms: Terms, key: Array, looks: list[int]) -> Advice:
    """`schedules` are the winner's and the start's, and `looks` the numbers of seeds to judge by.

    Seeds train as many at a time as the first look has, so that there is one program.
    """
    check_memory(best.algo, best.env, terms.episodes, looks[0])
    plan, criterion = Plan.create(best.algo, terms.steps, terms.generations), terms.criterion
    stops = np.array((0, *plan.stops[: len(best.history["step"])]), np.int32)
    counts = np.float32(terms.steps), np.int32(plan.warm), stops
    task = strong_types((best.algo, attached(best.env)))
    replay = functools.partial(_last_points, episodes=terms.episodes)
    keys, batches = jax.random.split(jax.random.fold_in(key, 1), looks[-1]), []
    for number, batch in enumerate(keys.reshape(-1, looks[0]), 1):
        batches.append([jax.device_get(replay(task, batch, x, *counts)) for x in schedules])
        points = jax.tree.map(lambda *x: np.concatenate(x), *batches)
        verdict = Verdict.of(*map(criterion.merit, points), *(x["diverged"].sum() for x in points))
        if number * looks[0] in looks and not verdict.is_in_doubt:
            break
    scores = {k: x[criterion.metric] for k, x in zip(("winner", "start"), points, strict=True)}
    return Advice(schedules[not verdict.improved], *verdict, scores)


@shelved
def _last_points(
    task: Any, keys: Array, schedule: Any, steps: Array, warm: Array, stops: Array, *, episodes: int
) -> dict[str, Array]:
    (algo, env), rows = task, (schedule, stops[:-1], stops[1:])
    first, last = (
        changed_algorithm(algo, env, {k: x[i] for k, x in schedule.items()}) for i in (0, -1)
    )

    def run(key: Array) -> dict[str, Array]:
        def generation(loop: Loop, row: Any) -> tuple[Loop, None]:
            own, rounds = changed_algorithm(algo, env, row[0]), Rounds(row[1], warm, row[2])
            return stages.advance(own, env, key, loop, rounds), None

        loop, _ = jax.lax.scan(generation, stages.start(first, env, key, steps), rows)
        return stages.record(last, env, key, loop, stops[-1], episodes)[1]

    return jax.vmap(run)(keys)
