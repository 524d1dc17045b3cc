"""Curves with intervals, from labelled scores. Figures are readable as they come."""

import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jrl.experiments.planning.labels import caption, spell
from jrl.experiments.statistics import iqm, iqm_interval

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes


def over_steps(
    scores: Mapping[str, "xr.DataArray"], env: str, metric: str, ax: "Axes | None"
) -> "Axes":
    """Draw a curve for each grid point of each of the labelled `(*grid, seed, step)`."""
    from matplotlib import ticker

    curves = [
        (" ".join(filter(None, [str(name), label, f"({len(x)} seeds)"])), x.step, *band(x))
        for name, each in scores.items()
        for label, x in slices(each, along="step")
    ]
    ax = draw(curves, ax, env, "Environment steps", f"{metric} (IQM and 95% interval)")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return ax


def slices(values: "xr.DataArray", along: str) -> Iterator[tuple[str, "xr.DataArray"]]:
    """Yield `(seed, along)` for each combination of the other dimensions, less empty seeds."""
    others = [name for name in values.dims if name not in ("seed", along)]
    axes = {name: values[name].values.tolist() for name in others}
    texts = {name: spell(labels) for name, labels in axes.items()}
    for row in itertools.product(*axes.values()):
        labels = dict(zip(others, row, strict=True))
        yield (
            caption(labels, texts),
            values.sel(labels).transpose("seed", along).dropna("seed", how="all"),
        )


def band(scores: "xr.DataArray") -> Any:
    """Return the IQM, and its interval's two ends, of each column."""
    columns = [column[~np.isnan(column)] for column in scores.values.T]
    return np.transpose([(iqm(column), *iqm_interval(column)) for column in columns])


def draw(
    curves: list[Any], ax: "Axes | None", title: str, xlabel: str, ylabel: str, marker: str = "."
) -> "Axes":
    """Draw `(label, x, middle, low, high)` for each curve."""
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
