"""Figures that are readable as they come."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import xarray as xr

from jrl.experiments.statistics import iqm, iqm_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def curves(values: Mapping[str, xr.DataArray], title: str, ax: "Axes | None" = None) -> "Axes":
    """Draw one learning curve, with its interval, for each labelled `(seed, step)` array."""
    from matplotlib import pyplot, ticker

    if ax is None:
        _, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    for label, scores in values.items():
        name = f"{label} ({len(scores)} seeds)"
        (line,) = ax.plot(scores.step, iqm(scores), marker=".", label=name)
        ax.fill_between(scores.step, *iqm_interval(scores), color=line.get_color(), alpha=0.2, lw=0)
    ax.set_title(title, parse_math=False)
    ax.set(xlabel="Environment steps", ylabel=f"{scores.name} (IQM and 95% interval)")
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
