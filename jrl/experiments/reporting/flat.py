"""A comparison's baselines, in the form of sweeps whose curves are flat."""

import math
from collections.abc import Mapping
from typing import Any

from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.bookkeeping.store import Progress, Store
from jrl.experiments.planning.outline import Outline
from jrl.experiments.reporting.results import Results


def flat_results(
    record: Record, trained: Mapping[tuple[str, str], Results]
) -> dict[tuple[str, str], Results]:
    """Return each baseline's results, at the steps of the longest sweep on its task."""

    def steps_on(task: str) -> list[int]:
        outlines = [x._outline for (_, own), x in trained.items() if own == task]
        steps = (x.steps_at(0) for x in outlines or [x._outline for x in trained.values()])
        return max(steps, key=lambda each: each[-1], default=[1])

    return {
        (label, task): _flat(label, task, entry["scores"], steps_on(task))
        for label, by_task in record.get("baselines", {}).items()
        for task, entry in by_task.items()
    }


def _flat(label: str, task: str, scores: dict[str, Any], steps: list[int]) -> Results:
    def progress(own: dict[str, float]) -> Progress:
        # It plays as it is evaluated, so that it can be compared on the returns in training too.
        own = own | {name.replace("eval_", "train_", 1): x for name, x in own.items()}
        point = own | {"diverged": not math.isfinite(own["eval_return"])}
        return Progress(steps[-1], True, {k: [x] * len(steps) for k, x in point.items()}, own)

    def no_run(point: int) -> Any:
        raise ValueError(f"{label} is a baseline, which has scores and no runs.")

    outline = Outline(label, task, {}, {}, list(map(int, scores)), steps[-1], [steps])
    runs = {(0, int(seed)): progress(own) for seed, own in scores.items()}
    return Results(outline, runs, Store(), no_run, None)
