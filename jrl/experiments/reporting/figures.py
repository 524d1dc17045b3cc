"""Curves with intervals, from labelled scores."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jrl.core import style
from jrl.experiments.planning.labels import spell
from jrl.experiments.planning.trials import TRIAL
from jrl.experiments.reporting import words
from jrl.experiments.statistics import iqm, iqm_interval, performance_profile, profile_interval

STEPS = "Environment steps"


class Curve(NamedTuple):
    """A line within a band, from that many `seeds`."""

    label: str
    x: Any
    middle: Any
    low: Any
    high: Any
    seeds: int

    @classmethod
    def of(cls, label: str, x: Any, scores: Any) -> "Curve":
        """Return the IQM and its interval, for scores `[seeds, x]` or `[seeds, tasks, x]`."""
        columns = np.moveaxis(np.asarray(scores), -1, 0)
        known = (c[~np.isnan(c).any(axis=tuple(range(1, c.ndim)))] for c in columns)
        middle, low, high = np.transpose([(iqm(c), *iqm_interval(c)) for c in known])
        return cls(label, np.asarray(x), middle, low, high, len(scores))


def over_steps(scores: Mapping[str, xr.DataArray], env: str, metric: str, ax: Axes | None) -> Axes:
    """Draw a curve for each grid point of each of the labelled `(*grid, seed, step)`."""
    curves = [
        Curve.of(", ".join(filter(None, [str(name), label])), x.step, x)
        for name, each in scores.items()
        for label, x in slices(each, along="step")
    ]
    ax = chart(curves, ax, env, STEPS, words.heading(metric))
    style.count_steps(ax)
    return ax


def profiles(scores: Mapping[str, Any], thresholds: Any, ax: Axes | None, xlabel: str) -> Axes:
    """Draw the share of runs above each threshold, for labelled scores `[runs, tasks]`."""
    if thresholds is None:
        everything = np.concatenate([np.ravel(each) for each in scores.values()])
        thresholds = np.linspace(everything.min(), everything.max(), 101)

    def curve(label: str, each: Any) -> Curve:
        profile = performance_profile(each, thresholds), *profile_interval(each, thresholds)
        return Curve(str(label), np.ravel(thresholds), *profile, len(each))

    curves = list(itertools.starmap(curve, scores.items()))
    return chart(curves, ax, "", xlabel, "Share of runs above it", of="")


def slices(values: xr.DataArray, along: str) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield `(seed, along)` for each combination of the other dimensions, less empty seeds."""
    others = [str(name) for name in values.dims if name not in ("seed", along)]
    settings = [str(k) for k, x in values.coords.items() if x.dims == (TRIAL,) and k != TRIAL]
    shown = settings if settings and TRIAL in others else others
    texts = {name: spell(list(dict.fromkeys(values[name].values.tolist()))) for name in shown}
    for row in itertools.product(*(range(values.sizes[name]) for name in others)):
        chosen = values.isel(dict(zip(others, row, strict=True)))
        label = ", ".join(f"{words.words(k)} = {texts[k][chosen[k].item()]}" for k in shown)
        yield label, chosen.transpose("seed", along).dropna("seed", how="all")


def chart(
    curves: Sequence[Curve], ax: Axes | None, title: str, xlabel: str, ylabel: str, of: str = "IQM"
) -> Axes:
    """Draw the curves with a legend. The seeds are counted once, and again where they are fewer."""
    if ax is None:
        (ax,) = style.panels(1, (5.2, 3.9))[1]
    most = max(curve.seeds for curve in curves)
    for curve in curves:
        fewer = f" ({words.seeds(curve.seeds)})" * (curve.seeds < most)
        draw(ax, curve).set_label(curve.label + fewer)
    style.dress(ax, title, xlabel, f"{ylabel}\n({basis(most, of)})")
    style.add_legend(ax, {str(line.get_label()): line for line in ax.lines})
    return ax


def draw(ax: Axes, curve: Curve) -> Any:
    """Draw one curve in its label's look, and return the line."""
    look, every = style.look(ax, curve.label), max(1, len(curve.x) // 5)
    marks: Any = {"markevery": (len(ax.lines) % every, every), "markersize": 4}
    (line,) = ax.plot(curve.x, curve.middle, label=curve.label, linewidth=1.5, **look, **marks)
    ax.fill_between(curve.x, curve.low, curve.high, color=look["color"], alpha=0.17, linewidth=0)
    return line


def basis(seeds: int, of: str = "IQM") -> str:
    """Return what a curve and its band stand for."""
    return (
        f"{of} of {seeds:,} seeds, 95% interval".removeprefix(" of ")
        if seeds > 1
        else words.seeds(seeds)
    )
