"""Learning curves that grow in a notebook while runs train."""

import io
import math
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from jrl.core.meters import in_notebook
from jrl.experiments.planning.criterion import Criterion
from jrl.experiments.planning.labels import caption
from jrl.experiments.reporting import words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The least time between two drawings, and the most that drawing takes of all time.
_PAUSE_SECONDS = 1.0
_SHARE = 0.1
# With more labels than this, a legend would be larger than the figure.
_MOST_LABELS = 12


class LiveCurves:
    """A callback that draws each run's curve in a notebook, and redraws it as points come in.

    It suits `train`, `sweep` and `compare`. Each task has a panel for each of `metrics`, which is
    by default `eval_return` alone. Outside a notebook it only gathers, for `plot`.
    """

    def __init__(self, *metrics: str) -> None:
        listed = [x for each in metrics for x in ([each] if isinstance(each, str) else each)]
        self._metrics: list[Any] = listed or [None]
        # By task and metric, then by label, then by seed and step.
        self._panels: dict[tuple[str, str], Any] = defaultdict(lambda: defaultdict(dict))
        self._names: dict[str, None] = {}
        self._display: Any = None
        self._due = 0.0

    def __call__(self, labels: dict[str, Any], point: dict[str, Any]) -> None:
        own = {name: x for name, x in labels.items() if name not in ("seed", "task")}
        label = str(own["algorithm"]) if list(own) == ["algorithm"] else caption(own, {})
        self._names |= dict.fromkeys(point)
        for metric in self._metrics:
            # Among several sweeps, the others may have a metric that this one lacks.
            if not own or metric is None or metric.lower() in map(str.lower, point):
                name = Criterion.among(metric, point).metric
                runs = self._panels[labels.get("task", ""), name][label]
                runs.setdefault(labels.get("seed"), {})[point["step"]] = point[name]
        if in_notebook() and self._panels and (self._display is None or time.time() >= self._due):
            self._show()

    def plot(self) -> "Figure":
        """Draw the points so far, with a line for each run."""
        from matplotlib import pyplot

        from jrl.core import style
        from jrl.experiments.reporting.figures import STEPS

        if not self._panels:
            seen = f" The runs have {', '.join(self._names)}." if self._names else ""
            raise ValueError(f"No run has reported {' or '.join(self._metrics)} yet.{seen}")
        count, lines = len(self._panels), {}
        figure, axes = style.panels(count, (3.6, 2.8) if count > 1 else (5.2, 3.4))
        pyplot.close(figure)  # Or the notebook would show every drawing when the cell ends.
        for ax, ((task, metric), curves) in zip(axes, self._panels.items(), strict=True):
            for label, runs in curves.items():
                # One line with gaps, since a sweep may have thousands of runs.
                points = [x for run in runs.values() for x in (*run.items(), (math.nan,) * 2)]
                look: Any = style.look(ax, label) | {"linewidth": 1.2, "markersize": 2.5}
                (lines[label],) = ax.plot(*zip(*points, strict=True), **look)
            style.dress(ax, task, STEPS, words.heading(metric))
            style.count_steps(ax)
        if 1 < len(lines) <= _MOST_LABELS:
            style.add_legend(figure, lines)
        return figure

    def _show(self) -> None:
        from IPython import get_ipython
        from IPython.display import Image, display

        began, file = time.time(), io.BytesIO()
        self.plot().savefig(file, format="png", dpi=100)
        if self._display is None:
            self._display = display(Image(file.getvalue()), display_id=True)
            get_ipython().events.register("post_execute", self._end)
        else:
            self._display.update(Image(file.getvalue()))
        self._due = began + max(_PAUSE_SECONDS, (time.time() - began) / _SHARE)

    def _end(self) -> None:
        """Draw the last points when the cell ends, however it does."""
        from IPython import get_ipython

        get_ipython().events.unregister("post_execute", self._end)
        self._show()
        self._display = None
