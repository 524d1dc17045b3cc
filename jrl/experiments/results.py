"""What a sweep returns."""

import functools
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.experiments import directory as directories
from jrl.experiments import plots, tables
from jrl.experiments.design import Job, Outline, RunId
from jrl.experiments.grid import combinations, find_label
from jrl.experiments.statistics import iqm, iqm_interval
from jrl.experiments.store import History, Store
from jrl.inputs import as_int, as_output, as_path, match_name
from jrl.storage.description import rebuild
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
        settings: Callable[[int], Any],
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
        return [
            plots.label_of(labels | {"seed": seed}, separator=" ")
            for index, labels in enumerate(combinations(self._outline.grid))
            for seed in self._diverged_seeds(index)
        ]

    def scores(self, metric: str = "eval_return") -> "xr.DataArray":
        """Return `(*grid, seed, step)` of one metric, with NaN for the runs that diverged."""
        values = self.history[match_name(metric, map(str, self.history), "metric")]
        return values.where(~self.history["diverged"].isel(step=-1, drop=True))

    def summary(self, metric: str = "eval_return") -> "pd.DataFrame":
        """Return the final interquartile mean over seeds and its 95% interval, per grid point.

        Runs that diverged are named in the last column, and left out of the others.
        """
        import pandas as pd

        final, rows = self.scores(metric).isel(step=-1), []
        grid, points = self._outline.grid, combinations(self._outline.grid)
        for values in itertools.product(*grid.values()):
            index = points.index(labels := dict(zip(grid, values, strict=True)))
            scores = final.sel(labels).dropna("seed").values
            low, high = iqm_interval(scores)
            row = {"iqm": iqm(scores), "ci_low": low, "ci_high": high, "seeds": len(scores)}
            diverged = ", ".join(f"seed={seed}" for seed in self._diverged_seeds(index))
            rows.append(labels | row | {"diverged": diverged})
        if not grid:
            return pd.DataFrame(rows, index=[self._outline.algorithm])
        return pd.DataFrame(rows).set_index(list(grid))

    def plot(self, metric: str = "eval_return", ax: "Axes | None" = None) -> "Axes":
        """Draw each grid point's learning curve: the IQM over seeds, with its 95% interval."""
        return plots.learning_curves(
            {"" if self._outline.grid else self._outline.algorithm: self}, metric, ax
        )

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
        seed, index = chosen.pop("seed"), combinations(outline.grid).index(chosen)
        algo, env = self._settings(index)
        return self._store.run(Job(algo, env, (index, seed)), outline.evaluated_at[index])

    def to_csv(self, path: str | Path) -> None:
        """Write the history, with a row for each run and evaluation."""
        tables.write_csv(self.history, as_output(path))

    def to_netcdf(self, path: str | Path) -> None:
        """Write the history, for `xarray.open_dataset`."""
        tables.write_netcdf(self.history, as_output(path))

    def _diverged_seeds(self, index: int) -> list[int]:
        histories = ((seed, self._histories.get((index, seed), {})) for seed in self._outline.seeds)
        return [seed for seed, history in histories if np.any(history.get("diverged", False))]

    def __repr__(self) -> str:
        steps = int(self.history.step[-1])
        return f"{self._outline.env} after {steps:,} steps\n{self.summary().to_string()}"


def load_results(directory: str | Path, **own: Any) -> Results:
    """Open a sweep's directory, finished or not, without the script that made it.

    Histories need nothing more. For `Results.run`, give your own objects as for `jrl.load`.
    """
    outline, points, store = directories.read(as_path(directory))
    histories = {run: progress.history for run, progress in store.progress.items()}
    return Results(outline, histories, store, functools.partial(_rebuild, points, own))


def _rebuild(points: list[dict[str, Any]], own: dict[str, Any], index: int) -> Any:
    return rebuild(points[index], own)
