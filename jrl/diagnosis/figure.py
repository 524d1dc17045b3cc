"""The vital signs of runs, over their steps."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from jrl.core import style

_LABEL = "jrl.diagnose"
_PANELS = {
    "Return": {"eval_return": "greedy", "train_return": "training", "chance": "random"}
    | {"estimated_return": "estimated"},
    "Loss": {"holdout_loss": "held out"},
    "Value at the start": {"predicted_value": "predicted", "realised": "realised"},
    "Gradient norm": {"grad_norm": "", "actor_grad_norm": "actor", "critic_grad_norm": "critic"},
    "Entropy": {"entropy": ""},
    "Explained variance": {"explained_variance": ""},
    "Share": {"dormant_units": "dormant units", "saturated_actions": "actions at bounds"},
}
_LOOKS = ("#0072B2", "-"), ("#E69F00", "--"), ("#000000", ":")


def draw(title: str, histories: Sequence[Mapping[str, np.ndarray]]) -> Figure:
    """Return a panel for each sign that the runs have, with a line for each run."""
    curves = [
        {**x, "realised": x["predicted_value"] - x["value_gap"]} if "value_gap" in x else x
        for x in histories
    ]
    known = {name for each in curves for name, x in each.items() if np.isfinite(x).any()}
    panels = {k: x for k, x in _PANELS.items() if k == "Return" or known & x.keys()}
    # pyplot would otherwise hold one for every call. Whoever has the earlier one can still save it.
    pyplot.close(_LABEL)
    figure, axes = style.panels(len(panels), (3.3, 2.3))
    figure.set_label(_LABEL)
    figure.suptitle(title, size="medium", parse_math=False)
    for ax, (heading, labels) in zip(axes, panels.items(), strict=True):
        lines = {}
        for name, (colour, dashes) in zip([k for k in labels if k in known], _LOOKS, strict=False):
            for each in (each for each in curves if name in each):
                look = {
                    "color": colour,
                    "linestyle": dashes,
                    "alpha": max(0.3, len(curves) ** -0.5),
                }
                marker = "." if np.isfinite(each[name]).sum() < 3 else None
                lines[labels[name]] = ax.plot(each["step"], each[name], marker=marker, **look)[0]
        if any(lines):
            ax.legend(list(lines.values()), list(lines), frameon=False, fontsize="small")
        if heading == "Gradient norm" and any(
            np.any(np.asarray(x.get_ydata()) > 0) for x in ax.lines
        ):
            ax.set_yscale("log")
        if heading in ("Share", "Explained variance"):
            ax.set_ylim(-0.05 if heading == "Share" else -1.05, 1.05)
        style.dress(ax, heading, "Environment steps")
        style.count_steps(ax)
    return figure
