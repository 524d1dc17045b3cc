"""Figures that are readable as they come."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jrl.experiments.statistics import bootstrap_interval, iqm, iqm_interval, performance_profile
from jrl.inputs import match_name

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from jrl.experiments.results import Results

__all__ = ["learning_curves", "performance_profiles", "sensitivity"]


def learning_curves(
    results: Mapping[str, "Results"], metric: str = "eval_return", ax: "Axes | None" = None
) -> "Axes":
    """Draw the IQM over seeds and its 95% interval, for each labelled sweep and grid point."""
    from matplotlib import ticker

    if not isinstance(results, Mapping) or not results:
        raise ValueError('results must be a dict of sweeps by label, such as {"DQN": results}.')
    curves = [
        (
            f"{name} {label} ({len(scores)} seeds)".strip().replace("  ", " "),
            scores.step,
            *_band(scores),
        )
        for name, each in results.items()
        for label, scores in _slices(each.scores(metric), along="step")
    ]
    envs = dict.fromkeys(each.history.attrs["env"] for each in results.values())
    ax = _draw(curves, ax, ", ".join(envs), "Environment steps", f"{metric} (IQM and 95% interval)")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return ax


def sensitivity(
    results: "Results", axis: str, metric: str = "eval_return", ax: "Axes | None" = None
) -> "Axes":
    """Draw the final IQM and its 95% interval against one grid axis, with a line for the others."""
    final = results.scores(metric).isel(step=-1, drop=True)
    axis = match_name(axis, map(str, final.dims[:-1]), "grid axis")
    numeric = final[axis].dtype.kind in "if"
    final = final.sortby(axis) if numeric else final
    values, attrs = final[axis].values, results.history.attrs
    x = values if numeric else np.arange(len(values))
    curves = [
        (label or attrs["algorithm"], x, *_band(each)) for label, each in _slices(final, axis)
    ]
    ax = _draw(curves, ax, attrs["env"], axis, f"Final {metric} (IQM and 95% interval)")
    if numeric and x[0] > 0 and x[-1] >= 10 * x[0]:
        ax.set_xscale("log")
        ax.minorticks_off()
    ax.set_xticks(x, [_show(value) for value in values], parse_math=False)
    return ax


def performance_profiles(
    scores: Mapping[str, ArrayLike], thresholds: ArrayLike | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the share of runs above each threshold, for labelled scores `[runs, tasks]`."""
    if thresholds is None:
        everything = np.concatenate([np.ravel(each) for each in scores.values()])
        thresholds = np.linspace(everything.min(), everything.max(), 101)

    def profile(each: ArrayLike) -> np.ndarray:
        return performance_profile(each, thresholds)

    curves = [
        (str(name), thresholds, profile(each), *bootstrap_interval(profile, each))
        for name, each in scores.items()
    ]
    return _draw(curves, ax, "", "Score", "Share of runs above it (and 95% interval)", marker="")


def label_of(labels: Mapping[Any, Any], separator: str = ", ") -> str:
    return separator.join(f"{name}={_show(value)}" for name, value in labels.items())


def _show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _slices(values: "xr.DataArray", along: str) -> Iterator[tuple[str, "xr.DataArray"]]:
    """Yield `(seed, along)` for each combination of the other dimensions, less empty seeds."""
    others = [name for name in values.dims if name not in ("seed", along)]
    for row in itertools.product(*(values[name].values.tolist() for name in others)):
        labels = dict(zip(others, row, strict=True))
        yield (
            label_of(labels),
            values.sel(labels).transpose("seed", along).dropna("seed", how="all"),
        )


def _band(scores: "xr.DataArray") -> Any:
    """Return the IQM, and its interval's two ends, of each column."""
    columns = [column[~np.isnan(column)] for column in scores.values.T]
    return np.transpose([(iqm(column), *iqm_interval(column)) for column in columns])


def _draw(
    curves: list[Any], ax: "Axes | None", title: str, xlabel: str, ylabel: str, marker: str = "."
) -> "Axes":
    from matplotlib import pyplot

    # Many or long labels would cover the curves.
    outside = ax is None and (len(curves) > 4 or max(len(curve[0]) for curve in curves) > 40)
    if ax is None:
        _, ax = pyplot.subplots(
            figsize=(6.4, 4 + 0.2 * len(curves) * outside), layout="constrained"
        )
    for label, x, middle, low, high in curves:
        style = ("-", "--", ":", "-.")[len(ax.lines) // 10 % 4]
        (line,) = ax.plot(x, middle, linestyle=style, marker=marker, label=label)
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    place: Any = {"loc": "upper left", "bbox_to_anchor": (0, -0.16)} if outside else {}
    # Explicit labels, since the automatic legend hides those that start with an underscore.
    legend = ax.legend(
        ax.lines, [str(line.get_label()) for line in ax.lines], frameon=False, **place
    )
    for text in (
        ax.set_title(title),
        ax.set_xlabel(xlabel),
        ax.set_ylabel(ylabel),
        *legend.get_texts(),
    ):
        text.set_parse_math(False)
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
