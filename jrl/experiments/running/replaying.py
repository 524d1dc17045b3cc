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
from jrl.training.run import EVAL_EPISODES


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


def advise(best: Run, schedules: list[Any], criterion: Criterion, keys: Array) -> Advice:
    """`schedules` are the winner's and the start's."""
    check_memory(best.algo, best.env, EVAL_EPISODES, len(keys))
    plan = Plan.create(best.algo, best.steps, len(best.history["step"]))
    counts = np.float32(best.steps), np.int32(plan.warm), np.array((0, *plan.stops), np.int32)
    task = strong_types((best.algo, attached(best.env)))
    points = [jax.device_get(_last_points(*task, keys, x, *counts)) for x in schedules]
    verdict = Verdict.of(*map(criterion.merit, points), *(x["diverged"].sum() for x in points))
    scores = {k: x[criterion.metric] for k, x in zip(("winner", "start"), points, strict=True)}
    return Advice(schedules[not verdict.improved], *verdict, scores)


@shelved
@functools.partial(jax.vmap, in_axes=(None, None, 0, None, None, None, None))
def _last_points(
    algo: Any, env: Any, key: Array, schedule: Any, steps: Array, warm: Array, stops: Array
) -> dict[str, Array]:
    def generation(loop: Loop, row: Any) -> tuple[Loop, None]:
        own, rounds = changed_algorithm(algo, env, row[0]), Rounds(row[1], warm, row[2])
        return stages.advance(own, env, key, loop, rounds), None

    first = changed_algorithm(algo, env, {name: x[0] for name, x in schedule.items()})
    rows = schedule, stops[:-1], stops[1:]
    loop, _ = jax.lax.scan(generation, stages.start(first, env, key, steps), rows)
    return stages.record(algo, env, key, loop, stops[-1], EVAL_EPISODES)[1]
