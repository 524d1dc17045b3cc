"""How every figure looks: fit for a paper, in colour or in grey."""

import os
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jrl.core.files import replacing

# Okabe and Ito's colours, dark and light in turn. Dashes and markers tell them apart in grey.
_COLOURS = "#0072B2", "#E69F00", "#000000", "#56B4E9", "#D55E00", "#009E73", "#CC79A7"
_DASHES = "-", "--", "-.", ":"
_MARKERS = "os^DvP<X>"

_labels: weakref.WeakKeyDictionary[Any, dict[str, int]] = weakref.WeakKeyDictionary()


class PaperFigure(Figure):
    """Its files embed TrueType fonts, since publishers refuse Matplotlib's usual Type 3."""

    def savefig(self, fname: Any, **options: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            if not isinstance(fname, str | os.PathLike):
                return super().savefig(fname, **options)
            if not (options.get("format") or os.path.splitext(fname)[1][1:]):
                # Matplotlib would add this suffix to the draft's name.
                fname = f"{os.fspath(fname).rstrip('.')}.{self.canvas.get_default_filetype()}"
            with replacing(fname) as draft:
                return super().savefig(draft, **options)


def panels(count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Return a new figure with `count` axes of about that `size`, in rows that are nearly full."""
    rows = -(-count // columns)
    columns = -(-count // rows)
    whole = size[0] * columns, size[1] * rows + 0.4 * (count > 1)
    figure = pyplot.figure(figsize=whole, layout="constrained", FigureClass=PaperFigure)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def look(ax: Axes, label: str) -> dict[str, Any]:
    """Return the colour, dashes and marker of `label`, which it keeps throughout the figure."""
    known = _labels.setdefault(ax.get_figure(root=True), {})
    number = known.setdefault(label, len(known))
    styles = {"color": _COLOURS, "linestyle": _DASHES, "marker": _MARKERS}
    return {name: options[number % len(options)] for name, options in styles.items()}


def dress(ax: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> None:
    """Give the axes their texts and a light frame."""
    _as_text([ax.set_title(title, size="medium"), ax.set_xlabel(xlabel), ax.set_ylabel(ylabel)])
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)


def count_steps(ax: Axes) -> None:
    """Mark the x axis as 0, 50k, 100k."""
    ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    ax.set_xlim(left=0)


def add_legend(owner: Any, handles: Mapping[str, Any], title: str | None = None) -> None:
    """Put a legend below the axes or the figure, or inside axes that have no room around them."""
    figure: Any = owner.get_figure(root=True)
    inches = figure.get_figwidth() * (
        1 if owner is figure else 0.92 if len(figure.axes) == 1 else owner.get_position().width
    )
    columns = min(len(handles), max(1, int(inches / (0.75 + 0.07 * max(map(len, handles))))))
    place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns}
    if owner is not figure:
        place |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 3.8}
    if figure.get_layout_engine() is None:
        place = {"loc": "best"}
    elif isinstance(figure, PaperFigure):
        figure.set_figheight(figure.get_figheight() + 0.21 * ((len(handles) - 1) // columns))
    # Explicit labels, since the automatic legend hides those that start with an underscore.
    entries = list(handles.values()), list(handles)
    _as_text(
        owner.legend(*entries, title=title, frameon=False, handlelength=2.8, **place).get_texts()
    )


def _as_text(texts: Iterable[Any]) -> None:
    for text in texts:
        text.set_parse_math(False)
