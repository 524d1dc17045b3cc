"""What a sweep returns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from jrl.experiments import plots
from jrl.experiments.statistics import iqm, iqm_interval
from jrl.inputs import match_name
from jrl.training import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Results:
    """The runs of a sweep, with their histories labelled.

    Attributes:
        history: Each entry of `Run.history`, with the dimensions `(seed, step)`.
    """

    def __init__(self, history: xr.Dataset, runs: Mapping[int, Run]) -> None:
        self.history = history
        self._runs = runs

    @classmethod
    def from_runs(cls, runs: Mapping[int, Run]) -> Self:
        first = next(iter(runs.values()))
        variables = {
            name: (("seed", "step"), np.stack([run.history[name] for run in runs.values()]))
            for name in first.history
            if name != "step"
        }
        coords = {"seed": list(runs), "step": np.asarray(first.history["step"]).astype(np.int64)}
        attrs = {"algorithm": type(first.algo).__name__, "env": first.env.name}
        return cls(xr.Dataset(variables, coords, attrs), runs)

    @property
    def diverged(self) -> list[str]:
        """The names of the runs that met NaN or infinity, such as `"seed=3"`."""
        flags = self.history["diverged"].isel(step=-1)
        return [f"seed={seed}" for seed in flags.seed.values[flags.values]]

    def summary(self, metric: str = "eval_return") -> pd.DataFrame:
        """Return the final policies' interquartile mean over seeds, with its 95% interval.

        Runs that diverged are named in the last column, and left out of the others.
        """
        scores = self._healthy(metric).isel(step=-1).values
        low, high = iqm_interval(scores)
        row = {"iqm": iqm(scores), "ci_low": low, "ci_high": high, "seeds": len(scores)}
        row["diverged"] = ", ".join(self.diverged)
        return pd.DataFrame([row], index=[self.history.attrs["algorithm"]])

    def plot(self, metric: str = "eval_return", ax: "Axes | None" = None) -> "Axes":
        """Draw the learning curve: the interquartile mean over seeds, with its 95% interval."""
        attrs = self.history.attrs
        return plots.curves({attrs["algorithm"]: self._healthy(metric)}, attrs["env"], ax)

    def run(self, seed: int | None = None) -> Run:
        """Return one run, to evaluate or act with. `seed` may be left out if there is only one."""
        if seed is None and len(self._runs) == 1:
            (seed,) = self._runs
        if seed is None or seed not in self._runs:
            raise ValueError(f"seed must be one of {list(self._runs)}, not {seed!r}.")
        return self._runs[seed]

    def _healthy(self, metric: str) -> Any:
        values = self.history[match_name(metric, map(str, self.history), "metric")]
        return values.isel(seed=~self.history["diverged"].isel(step=-1).values)

    def __repr__(self) -> str:
        steps = int(self.history.step[-1])
        return f"{self.history.attrs['env']} after {steps:,} steps\n{self.summary()}"
