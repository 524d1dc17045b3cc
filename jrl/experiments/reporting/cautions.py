"""What a sweep's user should hear of before trusting its results."""

from collections import defaultdict
from collections.abc import Iterator

from jrl.experiments.planning.design import Design
from jrl.experiments.reporting.results import Results
from jrl.regimes.parts.blame import culprit_in


def cautions(design: Design, results: Results, of_diverged: str) -> Iterator[str]:
    """Yield the ends of sentences that begin with the sweep's title."""
    if results.diverged:
        yield f"met NaN or infinity with {_by_culprit(results)}. {of_diverged}"
    elif any(plan.stops[-1] <= plan.warm for plan in design.plans):
        yield "ended before its first update. Raise steps, or lower learning_starts."
    else:
        for axis, labels in design.outline.grid.items():
            if len(labels) > 1 and _same_along(results, axis):
                yield f"gave the same history for every {axis}, which may have no effect here."


def _by_culprit(results: Results) -> str:
    names = defaultdict(list)
    for run, name in zip(results._diverged_runs(), results.diverged, strict=True):
        names[culprit_in(results._histories[run])].append(name)
    return ", and with ".join(
        ", ".join(each) + (f" (first in {culprit!s})" if culprit else "")
        for culprit, each in names.items()
    )


def _same_along(results: Results, axis: str) -> bool:
    history = results.history.reset_coords(drop=True)
    return history.equals(history.isel({axis: 0}, drop=True).broadcast_like(history))
