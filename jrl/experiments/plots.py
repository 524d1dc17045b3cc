"""Figures that are fit for a paper as they come."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jrl.core.inputs import match_name
from jrl.experiments.planning.labels import spell
from jrl.experiments.reporting import words
from jrl.experiments.reporting.results import Results, curves_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["learning_curves", "performance_profiles", "sensitivity"]


def learning_curves(
    results: Mapping[str, Results], metric: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the IQM over seeds and its 95% interval, for each labelled sweep and grid point."""
    if not isinstance(results, Mapping) or not results:
        raise ValueError('results must be a dict of sweeps by label, such as {"DQN": results}.')
    from jrl.experiments.reporting.figures import over_steps

    envs = dict.fromkeys(each.history.attrs["env"] for each in results.values())
    scores = {name: curves_of(each, metric) for name, each in results.items()}
    return over_steps(scores, ", ".join(envs), str(next(iter(scores.values())).name), ax)


def sensitivity(
    results: Results, axis: str, metric: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the final IQM and its 95% interval against one grid axis, with a line for the others."""
    from jrl.experiments.reporting.figures import Curve, chart, slices

    final = results.scores(metric).isel(step=-1, drop=True)
    axis = match_name(axis, map(str, final.dims[:-1]), "grid axis")
    numeric = final[axis].dtype.kind in "if"
    final = final.sortby(axis) if numeric else final
    values, attrs = final[axis].values, results.history.attrs
    x = values if numeric else np.arange(len(values))
    curves = [Curve.of(label or attrs["algorithm"], x, each) for label, each in slices(final, axis)]
    ax = chart(
        curves, ax, attrs["env"], words.heading(axis), f"Final {words.words(str(final.name))}"
    )
    for line in ax.lines:
        line.set_markevery(1)
    if numeric and x[0] > 0 and x[-1] >= 10 * x[0]:
        ax.set_xscale("log")
        ax.minorticks_off()
    ax.set_xticks(x, list(spell(values.tolist()).values()), parse_math=False)
    return ax


def performance_profiles(
    scores: Mapping[str, ArrayLike], thresholds: ArrayLike | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the share of runs above each threshold, for labelled scores `[runs, tasks]`."""
    from jrl.experiments.reporting.figures import profiles

    return profiles(scores, thresholds, ax, "Score")
