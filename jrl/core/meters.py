"""How progress looks: a bar on a screen, and plain lines in a log file."""

import sys
import time
from collections.abc import Iterable
from typing import Any


def on_screen() -> bool:
    """Whether someone is watching standard error."""
    return in_notebook() or sys.stderr.isatty()


def in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def bar(title: str, done: int, total: int) -> Any:
    """Return a bar of transitions."""
    from tqdm.auto import tqdm

    # A first estimate from less than a second of work can be off by days.
    counts = {"initial": done, "total": total, "mininterval": 1, "miniters": 1}
    return tqdm(desc=title, unit="step", unit_scale=True, **counts)


def line(title: str, done: int, total: int, began: float, text: str) -> None:
    """Print `text` after the transitions done, and the time since `began`."""
    from tqdm import tqdm

    counts = "/".join(map(tqdm.format_sizeof, (done, total)))
    elapsed = tqdm.format_interval(time.monotonic() - began)
    print(f"{title} [{counts}, {elapsed}] {text}", file=sys.stderr, flush=True)


def scores_in(point: Iterable[str]) -> list[str]:
    """Return the names of a point that a line shows, with the returns first."""
    names = (
        name for name in point if name.startswith(("eval_", "train_", "estimated_", "holdout_"))
    )
    return sorted(names, key=lambda name: "_return" not in name)
