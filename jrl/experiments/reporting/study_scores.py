"""The scores of a comparison: which seeds count, what a failed run gets, and the common scale."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jrl.core.inputs import match_name
from jrl.experiments.bookkeeping.record import Record
from jrl.experiments.bookkeeping.studies import baseline_in
from jrl.experiments.planning import tasks
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.reporting import failures
from jrl.experiments.reporting.results import Results, with_start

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
    def seeds(self) -> dict[tuple[str, str], list[int]]:
        """Equally many seeds for each sweep that has finished any: the same, if they can be."""

        def of(results: Results) -> list[int]:
            done = set(results.history.seed.values[failures.finished(results.history).values])
            return [seed for seed in self._record["seeds"] if seed in done]

        own = {pair: seeds for pair, each in self._results.items() if (seeds := of(each))}
        shared = set(self._record["seeds"]).intersection(*own.values())
        if shared:
            return {pair: [seed for seed in seeds if seed in shared] for pair, seeds in own.items()}
        return {pair: seeds[: min(map(len, own.values()))] for pair, seeds in own.items()}

    @property
    def count(self) -> int:
        """The number of seeds of each sweep."""
        if not self.seeds:
            raise ValueError("No seed has finished in any sweep. Call compare again to go on.")
        return len(next(iter(self.seeds.values())))

    @functools.cached_property
    def algorithms(self) -> list[str]:
        """Those that have finished a seed on any task."""
        return [x for x in self._record["settings"] if any(x == first for first, _ in self.seeds)]

    @functools.cached_property
    def shared(self) -> list[str]:
        """The tasks on which all of `algorithms` have."""
        return [t for t in self._record["random"] if self.count and self.on(t) == self.algorithms]

    def on(self, task: str) -> list[str]:
        """Return the algorithms that have finished a seed on `task`."""
        return [algorithm for algorithm in self.algorithms if (algorithm, task) in self.seeds]

    def final(self) -> dict[str, np.ndarray]:
        """Return each algorithm's normalised final scores `[runs, shared tasks]`."""
        if not self.shared:
            raise ValueError(
                "No task has runs of every algorithm, so only by_task and plot can show them. "
                "Call compare with all of them on the same tasks."
            )
        return {
            x: np.stack([self.curves(x, task, True).values[:, -1] for task in self.shared], axis=1)
            for x in self.algorithms
        }

    def raw(self, algorithm: str, task: str, metric: str = "") -> tuple["xr.DataArray", np.ndarray]:
        """Return the metric `(seed, step)`, NaN where a run had failed, and those places."""
        results, seeds = self._results[algorithm, task], self.seeds[algorithm, task]
        kind = f"metric of {algorithm} on {task}"
        metric = match_name(metric or self.criteria[task].metric, map(str, results.history), kind)
        values = with_start(results, results.history[metric]).sel(seed=seeds)
        failed = failures.failed(results.history.sel(seed=seeds), values)
        return values.where(~failed), failed

    def worst(self, task: str, criterion: Criterion) -> float:
        """Return what a failed run scores on `task`."""
        metric, sign = criterion
        if metric.lower() == self.criteria[task].metric.lower():
            low, high = self.references[task]
            return failures.worst([self._seen(task), low], high - low)
        chance = tasks.chance_of(self._record["random"][task], metric)
        return failures.worst([self._seen(task, metric), chance], sign)

    def _seen(self, task: str, metric: str = "") -> np.ndarray:
        # Random play's luckiest seed would pass for something that beat random play.
        others = (x for x in self.on(task) if not baseline_in(self._record, x, task).get("random"))
        having = (x for x in others if not metric or metric in self._results[x, task].history)
        seen = np.concatenate([[], *(self.raw(x, task, metric)[0].values.ravel() for x in having)])
        return seen[np.isfinite(seen)]

    def curves(self, algorithm: str, task: str, normalized: bool) -> "xr.DataArray":
        (values, failed), (low, high) = self.raw(algorithm, task), self.references[task]
        values = values.astype(float)
        if failed.any():
            values = values.where(~failed, self.worst(task, self.criteria[task]))
        return (values - low) / (high - low) if normalized else values
