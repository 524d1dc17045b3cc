"""Positions as text and as pictures, from what the mover observes."""

from typing import Any

import jax
import numpy as np

_PIXELS, _STONES = 320, ("#D55E00", "#0072B2")


def is_board(seen: Any) -> bool:
    return getattr(seen, "ndim", 0) == 3 and seen.shape[-1] > 1


def as_text(seen: Any, actions: int) -> str:
    """The mover's stones are X. Where actions are cells or columns, their numbers are shown."""
    if not is_board(seen):
        return " ".join(f"{x:g}" for leaf in jax.tree.leaves(seen) for x in np.ravel(leaf) * 1.0)
    own, other = np.moveaxis(np.asarray(seen)[..., :2] != 0, -1, 0)
    # A pass, or a swap, comes after the cells.
    empty = np.arange(own.size).reshape(own.shape) if actions - own.size in (0, 1) else "."
    rows = np.where(own, "X", np.where(other, "O", np.asarray(empty).astype(str))).tolist()
    return as_grid(rows + [list(range(actions))] * (actions == own.shape[1]))


def as_grid(rows: list[list[Any]]) -> str:
    width = max(len(str(cell)) for row in rows for cell in row)
    return "\n".join(" ".join(str(cell).rjust(width) for cell in row) for row in rows)


def of_board(seen: Any, mover: int) -> np.ndarray:
    """Each seat keeps its colour, whoever is to move."""
    from PIL import Image, ImageDraw

    seen = np.asarray(seen)
    cell = 2 * _PIXELS // max(seen.shape[:2])
    image = Image.new("RGB", (cell * seen.shape[1], cell * seen.shape[0]), "#DDDDDD")
    pen = ImageDraw.Draw(image)
    for row, column in np.ndindex(seen.shape[:2]):
        colours = [_STONES[(mover + x) % 2] for x in np.flatnonzero(seen[row, column, :2])]
        centre = (column + 0.5) * cell, (row + 0.5) * cell
        pen.circle(centre, 0.42 * cell, fill=[*colours, "white"][0])
    return np.asarray(image.reduce(2))


def of_text(text: str) -> np.ndarray:
    """Set in a grid, so that columns line up."""
    from PIL import Image, ImageDraw

    lines = [x[start : start + 48] for x in text.splitlines() for start in range(0, len(x), 48)]
    image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
    pen, width = ImageDraw.Draw(image), _PIXELS / (2 + max([16, *map(len, lines)]))
    for row, line in enumerate(lines):
        for column, letter in enumerate(line):
            place = (column + 1.5) * width, (row + 1) * 1.8 * width
            pen.text(place, letter, "#444444", anchor="mm", font_size=1.5 * width)
    return np.asarray(image)
