"""The files that commands write."""

from typing import Any

from jrl.core.files import Format, check_writable
from jrl.core.inputs import as_path, match_name


def check_output(path: str, kind: Format) -> None:
    """Find out before the work, rather than after, whether `path` can be such a file."""
    check_writable(kind.checked(path))


def check_image_path(path: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    suffixes = [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]
    match_name(as_path(path).suffix, suffixes, "image type")
    check_writable(path)


def save_figure(ax: Any, path: str) -> None:
    ax.get_figure(root=True).savefig(as_path(path), dpi=200)
    print(f"Wrote {path}")
