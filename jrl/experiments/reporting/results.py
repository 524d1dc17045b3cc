"""What a sweep returns."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.core.inputs import as_int, as_path, match_name
from jrl.experiments.bookkeeping import baselines
from jrl.experiments.bookkeeping import directory as directories
from jrl.experiments.bookkeeping.record import Record, outline_of
from jrl.experiments.bookkeeping.store import Progress, Store
from jrl.experiments.planning import tasks
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.design import Job
from jrl.experiments.planning.grid import Point
from jrl.experiments.planning.labels import find_label
from jrl.experiments.planning.outline import Outline, RunId
from jrl.experiments.reporting import failures, tables
from jrl.experiments.reporting.words import rounded
from jrl.experiments.statistics import iqm, iqm_interval
from jrl.storage.rebuilding import rebuild
from jrl.training import Run

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes


class Results:
    """The runs of a sweep, with their histories labelled. `sweep` and `load_results` make it."""

    def __init__(
        self,
        outline: Outline,
        progress: Mapping[RunId, Progress],
        store: Store,
        settings: Callable[[int], Point],
        keep_best: Criterion | None,
    ) -> None:
        self._outline, self._store, self._settings = outline, store, settings
        self._histories = {run: each.history for run, each in progress.items()}
        self._starts = {run: each.start for run, each in progress.items() if each.start}
        self._keep_best = keep_best
        self._random: baselines.Baselines = {}
        self._worst_of_study: Callable[[Criterion], float] | None = None

    @functools.cached_property
    def history(self) -> "xr.Dataset":
        """Each entry of `Run.history`, with the dimensions `(*grid, seed, step)`."""
        return tables.as_dataset(self._outline, self._histories)

    @property
    def diverged(self) -> list[str]:
        """The names of the runs that met NaN or infinity, such as `"seed=3"`."""
        return [self._outline.name(run) for run in self._diverged_runs()]

    def scores(self, metric: str | None = None) -> "xr.DataArray":
        """Return `(*grid, seed, step)` of one metric, with NaN where a run has not got to.

        A run that diverged, or whose metric ends as NaN, has failed. From then on it scores as
        random play does, or as the worst evaluation on its env if that is lower. A minus before
        the metric says that less is better, as it is for a loss. `history` has what was measured.
        Left out, it is `eval_return`, or in its place an exploitability or an offline estimate.
        """
        return self._counted(metric, from_start=False)

    def summary(self, metric: str | None = None) -> "pd.DataFrame":
        """Return the final interquartile mean over seeds and its 95% interval, per grid point.

        Runs that failed count as in `scores`. The last column names those that diverged.
        """
        from jrl.experiments.reporting.frames import Frame

        grid, final, rows = self._outline.grid, self.scores(metric).values[..., -1], []
        diverged = defaultdict(list)
        for point, seed in self._diverged_runs():
            diverged[point].append(f"seed={seed}")
        for point in tables.points_of(self._outline).ravel().tolist():
            scores = final[tuple(self._outline.places(point).values())]
            scores = scores[~np.isnan(scores)]
            low, high = iqm_interval(scores)
            row = {"iqm": iqm(scores), "ci_low": low, "ci_high": high, "seeds": len(scores)}
            labels = self._outline.labels(point)
            labels |= {name: each[point] for name, each in self._outline.trials.items()}
            rows.append(labels | row | {"diverged": ", ".join(diverged[point])})
        return Frame(rows).set_index(list(grid)) if grid else Frame(rows, [self._outline.algorithm])

    def plot(self, metric: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each grid point's learning curve: the IQM over seeds, with its 95% interval."""
        from jrl.experiments.reporting.figures import over_steps

        scores, outline = curves_of(self, metric), self._outline
        label = "" if outline.grid else outline.algorithm
        return over_steps({label: scores}, outline.env, str(scores.name), ax)

    def run(self, seed: int | None = None, **labels: Any) -> Run:
        """Return one run, by its seed and grid values. One that has no rivals may be left out."""
        return self._store.run(*self._find(seed, labels))

    def best_run(self, seed: int | None = None, **labels: Any) -> Run:
        """Return a run's policy at its best evaluation, in a sweep that had `keep_best`.

        It acts, evaluates, saves and exports, but cannot train on. Its history ends at that point,
        whose score was chosen for being the best: evaluate it afresh for one to report.
        """
        if self._keep_best is None:
            raise ValueError("This sweep kept only final policies. Run it with keep_best=True.")
        return self._store.best_run(*self._find(seed, labels), self._keep_best)

    def to_csv(self, path: str | Path) -> None:
        """Write the history, with a row for each run and evaluation."""
        tables.write_csv(self.history, path)

    def to_netcdf(self, path: str | Path) -> None:
        """Write the history, for `xarray.open_dataset`."""
        tables.write_netcdf(self.history, path)

    def _counted(self, text: str | None, from_start: bool) -> "xr.DataArray":
        name, sign = Criterion.among(text, self.history)
        criterion = Criterion(name, -1 if name.endswith(("loss", "exploitability")) else sign)
        values = with_start(self, self.history[name])
        failed = failures.failed(self.history, values)
        if failed.any():
            worst = self._worst(criterion, np.where(failed, np.nan, values))
            values = values.copy(data=np.where(failed, worst[..., None, None], values))
        count = self.history.sizes["step"]
        return values if from_start else self.history[name].copy(data=values.values[..., -count:])

    def _worst(self, criterion: Criterion, seen: np.ndarray) -> np.ndarray:
        """Return what a failed run scores at each grid point."""
        if self._worst_of_study is not None:
            return np.array(self._worst_of_study(criterion))
        (metric, sign), task_at = criterion, self._outline.task(tables.points_of(self._outline))
        worst = np.empty(task_at.shape)
        for task in np.unique(task_at).tolist():
            chance = tasks.chance_of(self._random.get(task, {}), metric)
            worst[task_at == task] = failures.worst([seen[task_at == task], chance], sign)
        return worst

    def _find(self, seed: Any, labels: dict[str, Any]) -> tuple[Job, list[int]]:
        """Return a run's job, and the transitions done at each of its evaluations."""
        outline = self._outline
        given = {match_name(name, outline.grid, "grid axis"): x for name, x in labels.items()}
        given |= {} if seed is None else {"seed": as_int(seed, "seed")}
        chosen = {}
        for name, options in (outline.grid | {"seed": outline.seeds}).items():
            if name not in given and len(options) > 1:
                raise ValueError(f"Choose {name} from {options}.")
            chosen[name] = find_label(name, options, given.get(name, options[0]))
        point = outline.point({k: outline.grid[k].index(chosen[k]) for k in outline.grid})
        return Job(*self._settings(point), (point, chosen["seed"])), outline.steps_at(point)

    def _diverged_runs(self) -> list[RunId]:
        rows = {seed: row for row, seed in enumerate(self._outline.seeds)}
        runs = (run for run, x in self._histories.items() if any(x.get("diverged", ())))
        return sorted((run for run in runs if run[1] in rows), key=lambda x: (x[0], rows[x[1]]))

    def __repr__(self) -> str:
        steps, table = int(self.history.step[-1]), self.summary()
        for name, texts in self._outline.texts.items():
            table = table.rename(texts, level=name)
        metric = Criterion.among(None, self.history).metric
        title = f"{self._outline.env} after {steps:,} steps" + f", {metric}" * (
            metric != "eval_return"
        )
        return f"{title}\n{table.to_string(float_format=rounded)}"


def curves_of(results: Results, metric: str | None) -> "xr.DataArray":
    """Return `results.scores(metric)`, from step 0 if the untrained policies were scored."""
    return results._counted(metric, from_start=True).drop_vars("transitions", errors="ignore")


def play_randomly(results: Results, episodes: int, directory: Path | None) -> None:
    """Find what random play scores wherever runs diverged, and keep that with the sweep."""
    points = np.array([point for point, _ in results._diverged_runs()], int)
    results._random = known = baselines.read(directory)
    if new := sorted(set(results._outline.task(points).tolist()) - known.keys()):
        known |= {task: tasks.random_play(results._settings(task).env, episodes) for task in new}
        if directory is not None:
            baselines.write(directory, known)


def within_study(results: Results, worst: Callable[[Criterion], float]) -> Results:
    """Return the same runs, of which those that failed score what their study gives them."""
    results = copy.copy(results)
    results._worst_of_study = worst
    return results


def with_start(results: Results, values: "xr.DataArray") -> "xr.DataArray":
    """Return a metric's `(*grid, seed, step)` with step 0 before the rest, if that is known."""
    name, outline = str(values.name), results._outline
    starts = {run: {name: [x[name]]} for run, x in results._starts.items() if name in x}
    if not starts:
        return values
    steps = [0, *values.step.values.tolist()]
    longer = values.reindex(step=steps)
    longer[..., 0] = tables.as_dataset(outline, starts)[name].values[..., 0]
    return longer


def load_results(directory: str | Path, **own: Any) -> Results:
    """Open a sweep's directory, finished or not, without the script that made it.

    Histories need nothing more. For `Results.run`, give your own objects as for `jrl.load`.
    """
    stored, store = directories.read(as_path(directory))
    settings = functools.partial(_rebuild, stored, own)
    best = stored["keep_best"] and Criterion.of(stored["keep_best"])
    results = Results(outline_of(stored), store.progress, store, settings, best)
    results._random = baselines.read(as_path(directory))
    return results


def _rebuild(stored: Record, own: dict[str, Any], point: int) -> Point:
    outline = outline_of(stored)
    varied = {name.partition(".")[0] for name in outline.grid | outline.trials}
    description = stored["points"][outline.variant(point)]
    floats = {k: x for k, x in outline.floats_at(point).items() if k not in description["unused"]}
    return Point(*rebuild(description, own, varied)).with_floats(floats)
