"""The scores of a comparison: which seeds count, what a failed run gets, and the common scale."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jrl.core.inputs import match_name
from jrl.experiments.planning import tasks
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.reporting.results import Results, with_start
from jrl.experiments.stores.record import Record

if TYPE_CHECKING:
    import xarray as xr


class Scores:
    """The rules are those that `Study` states."""

    def __init__(self, record: Record, results: Mapping[tuple[str, str], Results]) -> None:
        self._record, self._results = record, results

    @functools.cached_property
    def references(self) -> dict[str, tuple[float, float]]:
        """The scores that count as 0 and as 1 on each task."""

        def of(task: str) -> tuple[float, float]:
            if task in self._record["references"]:
                low, high = self._record["references"][task]
                return low, high
            return tasks.scale(self._seen(task), self._record["random"][task], *self.criteria[task])

        return {task: of(task) for task in self._record["random"]}

    def is_below_random(self, task: str) -> bool:
        (metric, sign), high = self.criteria[task], self.references[task][1]
        chance = self._record["random"][task].get(metric, np.nan)
        return task not in self._record["references"] and sign * high <= sign * chance

    @functools.cached_property
    def criteria(self) -> dict[str, Criterion]:
        return {task: Criterion.of(text) for task, text in self._record["metric"].items()}

    @functools.cached_property
    def finished(self) -> list[int]:
        def of(results: Results) -> set[int]:
            last = results.history.isel(step=-1)
            return set(last.seed.values[(last["eval_return"].notnull() | last["diverged"]).values])

        everywhere = set.intersection(*map(of, self._results.values()))
        return [seed for seed in self._record["seeds"] if seed in everywhere]

    @property
    def seeds(self) -> list[int]:
        if not self.finished:
            raise ValueError("No seed has finished in every sweep. Call compare again to go on.")
        return self.finished

    def raw(self, algorithm: str, task: str) -> tuple["xr.DataArray", np.ndarray]:
        """Return the metric `(seed, step)`, NaN where a run had failed, and those places."""
        results = self._results[algorithm, task]
        kind = f"metric of {algorithm} on {task}"
        metric = match_name(self.criteria[task].metric, map(str, results.history), kind)
        values = with_start(results, results.history[metric]).sel(seed=self.seeds)
        diverged = results.history["diverged"].reindex_like(values, fill_value=False).values
        failed = diverged | (~np.isfinite(values) & (values.step == values.step[-1])).values
        return values.where(~failed), failed

    def _seen(self, task: str) -> np.ndarray:
        seen = np.concatenate(
            [self.raw(x, task)[0].values.ravel() for x in self._record["settings"]]
        )
        return seen[np.isfinite(seen)]

    def curves(self, algorithm: str, task: str, normalized: bool) -> "xr.DataArray":
        (values, failed), (low, high) = self.raw(algorithm, task), self.references[task]
        values = values.astype(float)
        if failed.any():
            worst = min if high > low else max
            values = values.where(~failed, worst([low, *self._seen(task).tolist()]))
        return (values - low) / (high - low) if normalized else values
