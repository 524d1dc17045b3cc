"""What a sweep returns."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.core.inputs import as_int, as_output, as_path, match_name
from jrl.experiments.planning.design import Job
from jrl.experiments.planning.grid import Point
from jrl.experiments.planning.labels import find_label
from jrl.experiments.planning.outline import Outline, RunId
from jrl.experiments.reporting import figures, tables
from jrl.experiments.statistics import iqm, iqm_interval
from jrl.experiments.stores import directory as directories
from jrl.experiments.stores.record import Record, outline_of
from jrl.experiments.stores.store import History, Store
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
        histories: Mapping[RunId, History],
        store: Store,
        settings: Callable[[int], Point],
    ) -> None:
        self._outline, self._histories = outline, histories
        self._store, self._settings = store, settings

    @functools.cached_property
    def history(self) -> "xr.Dataset":
        """Each entry of `Run.history`, with the dimensions `(*grid, seed, step)`."""
        return tables.as_dataset(self._outline, self._histories)

    @property
    def diverged(self) -> list[str]:
        """The names of the runs that met NaN or infinity, such as `"seed=3"`."""
        return [self._outline.name(run) for run in self._diverged_runs()]

    def scores(self, metric: str = "eval_return") -> "xr.DataArray":
        """Return `(*grid, seed, step)` of one metric, with NaN for the runs that diverged."""
        values = self.history[match_name(metric, map(str, self.history), "metric")]
        return values.where(~self.history["diverged"].isel(step=-1, drop=True))

    def summary(self, metric: str = "eval_return") -> "pd.DataFrame":
        """Return the final interquartile mean over seeds and its 95% interval, per grid point.

        Runs that diverged are named in the last column, and left out of the others.
        """
        import pandas as pd

        grid, final, rows = self._outline.grid, self.scores(metric).values[..., -1], []
        diverged = defaultdict(list)
        for point, seed in self._diverged_runs():
            diverged[point].append(f"seed={seed}")
        for point in tables.points_of(self._outline).ravel().tolist():
            scores = final[tuple(self._outline.places(point).values())]
            scores = scores[~np.isnan(scores)]
            low, high = iqm_interval(scores)
            row = {"iqm": iqm(scores), "ci_low": low, "ci_high": high, "seeds": len(scores)}
            rows.append(
                self._outline.labels(point) | row | {"diverged": ", ".join(diverged[point])}
            )
        if not grid:
            return pd.DataFrame(rows, index=[self._outline.algorithm])
        return pd.DataFrame(rows).set_index(list(grid))

    def plot(self, metric: str = "eval_return", ax: "Axes | None" = None) -> "Axes":
        """Draw each grid point's learning curve: the IQM over seeds, with its 95% interval."""
        scores = {"" if self._outline.grid else self._outline.algorithm: self.scores(metric)}
        return figures.over_steps(scores, self._outline.env, metric, ax)

    def run(self, seed: int | None = None, **labels: Any) -> Run:
        """Return one run, by its seed and grid values. One that has no rivals may be left out."""
        outline = self._outline
        given = {match_name(name, outline.grid, "grid axis"): x for name, x in labels.items()}
        given |= {} if seed is None else {"seed": as_int(seed, "seed")}
        chosen = {}
        for name, options in (outline.grid | {"seed": outline.seeds}).items():
            if name not in given and len(options) > 1:
                raise ValueError(f"Choose {name} from {options}.")
            chosen[name] = find_label(name, options, given.get(name, options[0]))
        point = outline.point(
            {name: outline.grid[name].index(chosen[name]) for name in outline.grid}
        )
        job = Job(*self._settings(point), (point, chosen["seed"]))
        return self._store.run(job, outline.steps_at(point))

    def to_csv(self, path: str | Path) -> None:
        """Write the history, with a row for each run and evaluation."""
        tables.write_csv(self.history, as_output(path))

    def to_netcdf(self, path: str | Path) -> None:
        """Write the history, for `xarray.open_dataset`."""
        tables.write_netcdf(self.history, as_output(path))

    def _diverged_runs(self) -> list[RunId]:
        rows = {seed: row for row, seed in enumerate(self._outline.seeds)}
        runs = (run for run, x in self._histories.items() if any(x.get("diverged", ())))
        return sorted((run for run in runs if run[1] in rows), key=lambda x: (x[0], rows[x[1]]))

    def __repr__(self) -> str:
        steps, table = int(self.history.step[-1]), self.summary()
        for name, texts in self._outline.texts.items():
            table = table.rename(texts, level=name)
        return f"{self._outline.env} after {steps:,} steps\n{table.to_string()}"


def load_results(directory: str | Path, **own: Any) -> Results:
    """Open a sweep's directory, finished or not, without the script that made it.

    Histories need nothing more. For `Results.run`, give your own objects as for `jrl.load`.
    """
    stored, store = directories.read(as_path(directory))
    histories = {run: progress.history for run, progress in store.progress.items()}
    return Results(outline_of(stored), histories, store, functools.partial(_rebuild, stored, own))


def _rebuild(stored: Record, own: dict[str, Any], point: int) -> Point:
    outline = outline_of(stored)
    varied = {name.partition(".")[0] for name in outline.grid}
    variant = Point(*rebuild(stored["points"][outline.variant(point)], own, varied))
    return variant.with_floats(outline.floats_at(point))
