"""The figures of a comparison. An algorithm looks the same in all of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jrl.core import style
from jrl.experiments.reporting import words
from jrl.experiments.reporting.figures import STEPS, Curve, basis, draw
from jrl.experiments.reporting.study_tables import AGGREGATES

Curves = Mapping[str, Mapping[str, xr.DataArray]]
"""`(seed, step)` by task, and then by algorithm."""


def curves(raw: Curves, normalized: Curves, metrics: Mapping[str, str]) -> Figure:
    """Draw a panel for each task, and one over those in `normalized` if they are several."""
    count, lines = len(raw) + (len(normalized) > 1), dict[str, Any]()
    figure, axes = style.panels(count, (3.2, 2.6) if count > 1 else (5.2, 3.9), 2 + (count != 4))
    for ax, (task, runs) in zip(axes, raw.items(), strict=False):
        lines |= {name: draw(ax, Curve.of(name, x.step, x)) for name, x in runs.items()}
        style.dress(ax, task, STEPS, words.heading(metrics[task]))
        style.count_steps(ax)
    if len(normalized) > 1:
        _over_all(
            axes[-1], normalized, "All tasks" if len(normalized) == len(raw) else "Shared tasks"
        )
    seeds = len(next(iter(runs.values())))
    style.add_legend(figure, lines, basis(seeds))
    return figure


def aggregates(summary: pd.DataFrame) -> Figure:
    """Draw each statistic's estimates, with a row for each algorithm."""
    width = 1.8 + 0.02 * max(map(len, summary.index))
    figure, axes = style.panels(len(AGGREGATES), (width, 0.7 + 0.3 * len(summary)), columns=4)
    for ax, name in zip(axes, AGGREGATES, strict=True):
        estimates = summary[[name, f"{name}_low", f"{name}_high"]].values
        _intervals(ax, list(summary.index), estimates, list(summary.index))
        ax.tick_params(labelleft=ax is axes[0])
        style.dress(ax, words.heading(name))
    seeds = basis(summary["seeds"].iloc[0], of="")
    figure.supxlabel(f"Normalised score ({seeds})", size="medium")
    return figure


def improvement(chances: pd.DataFrame, algorithms: list[str]) -> Figure:
    """Draw each pair once, in the look of the likelier winner."""
    if chances.empty:
        raise ValueError("A chance of improvement needs two algorithms.")
    pairs = [
        pair
        for pair, chance in chances["probability"].items()
        if (chance, algorithms.index(pair[1])) > (0.5, algorithms.index(pair[0]))
    ]
    labels = [f"{first} over {second}" for first, second in pairs]
    figure, (ax,) = style.panels(1, (3.9 + 0.08 * max(map(len, labels)), 1.0 + 0.3 * len(pairs)))
    for name in algorithms:
        style.look(ax, name)
    _intervals(ax, labels, chances.loc[pairs].values, [first for first, _ in pairs])
    ax.axvline(0.5, color="0.5", linewidth=0.8)
    ax.set_xlim(-0.02, 1.02)
    style.dress(ax, xlabel="Probability of improvement (95% interval)")
    return figure


def _over_all(ax: Axes, normalized: Curves, title: str) -> None:
    """Tasks may have budgets of their own, so their curves meet by the share that is done."""
    everything = [x for runs in normalized.values() for x in runs.values()]
    budgets = [x.step.values[-1] for x in everything]
    first = max(x.step.values[0] / x.step.values[-1] for x in everything)
    shares = np.linspace(first, 1, max(x.sizes["step"] for x in everything))
    # Budgets that differ only by the rounding to whole rounds count as one.
    alike = max(budgets) <= 1.05 * min(budgets)

    def at_shares(runs: xr.DataArray) -> Any:
        return [np.interp(shares * runs.step.values[-1], runs.step, run) for run in runs.values]

    for name in next(iter(normalized.values())):
        scores = np.stack([at_shares(runs[name]) for runs in normalized.values()], axis=1)
        draw(ax, Curve.of(name, shares * (min(budgets) if alike else 1), scores))
    style.dress(ax, title, STEPS if alike else "Share of each task's steps", "Normalised score")
    style.count_steps(ax) if alike else ax.set_xlim(left=0)


def _intervals(ax: Axes, labels: list[str], estimates: Any, looks: list[str]) -> None:
    for row, ((value, low, high), name) in enumerate(zip(estimates, looks, strict=True)):
        look = style.look(ax, name)
        ax.hlines(row, low, high, look["color"], linewidth=7, alpha=0.4)
        ax.plot(value, row, color=look["color"], marker=look["marker"], markersize=5)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
