"""The figures of a search, and of a population."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jrl.core import style
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.labels import spell
from jrl.experiments.planning.search import COMPLETE, STOPPED
from jrl.experiments.planning.space import Choices, Space
from jrl.experiments.reporting import words
from jrl.experiments.reporting.figures import STEPS

_FAINT = "0.62"


def progress(trials: pd.DataFrame, criterion: Criterion, fresh: Any, ax: Axes | None) -> Axes:
    """Draw the scores in the order of the trials."""
    if ax is None:
        (ax,) = style.panels(1, (5.6, 4.1))[1]
    handles = _scatter(ax, trials.index.values, trials)
    merits = criterion.sign * trials["score"].where(trials["state"] == COMPLETE)
    best, colour = criterion.sign * merits.cummax().ffill(), style.look(ax, COMPLETE)["color"]
    (handles["Best so far"],) = ax.step(trials.index, best, where="post", color=colour)
    for name, row in fresh.items():
        look: Any = style.look(ax, f"fresh {name}") | {"marker": ""}
        handles[f"{name.title()} on fresh seeds"] = ax.axhline(row["iqm"], **look)
        ax.axhspan(row["ci_low"], row["ci_high"], color=look["color"], alpha=0.17, linewidth=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    style.dress(ax, "", "Trial", words.heading(criterion.metric))
    style.add_legend(ax, handles)
    return ax


def effects(trials: pd.DataFrame, criterion: Criterion, space: Space, best: int) -> Figure:
    """Draw a panel of scores for each setting."""
    figure, axes = style.panels(len(space), (3.2, 2.6) if len(space) > 1 else (5.6, 3.9))
    for ax, (name, each) in zip(axes, space.items(), strict=True):
        x = trials[name].to_numpy()
        if isinstance(each, Choices):
            spread = np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
            # The start may have a value that is none of the choices.
            labels = [*each.labels, *(label for label in x[:1] if label not in each.labels)]
            x = np.add(spread, [labels.index(label) if label in labels else np.nan for label in x])
            texts = list(spell(labels).values())
            slant: Any = {"rotation": 30, "ha": "right"} if len("".join(texts)) > 24 else {}
            ax.set_xticks(range(len(texts)), texts, parse_math=False, **slant)
            ax.set_xlim(-0.5, len(texts) - 0.5)
        elif each.log:
            _logarithmic(ax.xaxis, ax.set_xscale, each.high / each.low)
        elif isinstance(each.low, int):
            ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        handles = _scatter(ax, x, trials)
        star = {"marker": "*", "s": 150, "color": style.look(ax, "winner")["color"], "ec": "black"}
        handles["Winner"] = ax.scatter(x[best], trials["score"][best], linewidth=0.6, **star)
        is_left = ax.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        style.dress(ax, "", words.heading(name), words.heading(criterion.metric) * is_left)
    style.add_legend(figure, handles)
    return figure


def lineage(tree: Any, ancestors: Any, metric: str, logs: dict[str, bool]) -> Figure:
    """Draw who came from whom at their scores, and each setting over time."""
    figure, (first, *axes) = style.panels(1 + len(logs), (3.4, 2.7))
    generations, colour = np.arange(len(tree.step)), style.look(first, "best")["color"]
    scores, edges = np.where(np.isfinite(tree.scores), tree.scores, np.nan), [0, *tree.step]
    for now in generations[1:]:
        pairs = [scores[now - 1, tree.parents[now]], scores[now]]
        first.plot(tree.step[now - 1 : now + 1], pairs, color=_FAINT, linewidth=0.6)
    others, *_ = first.plot(tree.step, scores, ".", color=_FAINT, markersize=3)
    (best,) = first.plot(tree.step, scores[generations, ancestors], "o-", color=colour, ms=4)
    style.dress(first, "", STEPS, words.heading(metric))
    for ax, (name, log) in zip(axes, logs.items(), strict=True):
        values = tree.settings[name]
        ax.hlines(
            values, np.c_[edges[:-1]] + 0 * values, np.c_[edges[1:]] + 0 * values, _FAINT, lw=0.7
        )
        ax.stairs(values[generations, ancestors], edges, baseline=None, color=colour, linewidth=2)
        if log:
            _logarithmic(ax.yaxis, ax.set_yscale, values.max() / values.min())
        style.dress(ax, "", STEPS, words.heading(name))
    for ax in first, *axes:
        style.count_steps(ax)
    style.add_legend(figure, {"The best member and its ancestors": best, "Other members": others})
    return figure


def _scatter(ax: Axes, x: Any, trials: pd.DataFrame) -> dict[str, Any]:
    """Draw the trials by their states. Those with no score lie along the bottom."""
    state, score = trials["state"].to_numpy(), trials["score"].to_numpy()
    kinds: dict[str, Any] = {
        "Complete": (state == COMPLETE, score, {"color": style.look(ax, COMPLETE)["color"]}),
        "Stopped early": (state == STOPPED, score, {"facecolor": "none", "edgecolor": "0.45"}),
        "Diverged or invalid": (
            ~np.isin(state, (COMPLETE, STOPPED)),
            np.full(len(x), 0.02),
            {"marker": "x", "color": "black", "transform": ax.get_xaxis_transform()},
        ),
    }
    return {
        label: ax.scatter(x[chosen], y[chosen], s=18, **look)
        for label, (chosen, y, look) in kinds.items()
        if chosen.any()
    }


def _logarithmic(axis: Any, set_scale: Any, ratio: float) -> None:
    set_scale("log")
    axis.set_major_locator(
        ticker.LogLocator(
            subs=(1, 2, 5) if ratio < 12 else (1, 3) if ratio < 90 else (1,), numticks=6
        )
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())
