"""The files that commands write."""

from typing import Any

from jrl.core.inputs import as_output, as_path, match_name


def check_writable(path: str) -> None:
    """Find out before the work, rather than after, whether `path` can be written."""
    file = as_output(path)
    existed = file.exists()
    file.open("ab").close()
    if not existed:
        file.unlink(missing_ok=True)


def check_image_path(path: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    suffixes = [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]
    match_name(as_path(path).suffix, suffixes, "image type")
    check_writable(path)


def save_figure(ax: Any, path: str) -> None:
    ax.get_figure(root=True).savefig(as_path(path), dpi=200)
    print(f"Wrote {path}")
