"""A data set as text and as a figure."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jrl.spaces.definitions import show

# A part with more entries than this is shown as one.
_MOST_ENTRIES = 12
_MOST_PANELS = 12
_MOST_DRAWN = 100_000


def describe(data: Any) -> str:
    table, notes = jax.device_get(data._table), data._notes
    lengths, terminated = np.asarray(data.lengths), int(table.terminated.sum())
    guessed = {
        name: ", as the data suggest" * (name in notes.guessed) for name in ("obs", "action")
    }
    lines = [
        f"{data.spec.name}: {len(data):,} transitions in {len(lengths):,} episodes, of which "
        f"{terminated:,} terminate and {len(lengths) - terminated:,} are cut",
        f"Observations: {show(data.spec.observation)}{guessed['obs']}",
        f"Actions: {show(data.spec.action)}{guessed['action']}",
    ]
    if notes.breaks:
        lines.append(f"{notes.breaks:,} of the cuts are where next_obs is not the next row's obs.")
    rows = {"return": np.asarray(data.returns)} if table.rewarded else {}
    rows |= {"length": lengths} | dict(_entries(data))
    width = max(map(len, rows))
    lines.append(f"{'':{width}}{'least':>12}{'mean':>12}{'most':>12}")
    for name, x in rows.items():
        numbers = float(x.min()), float(x.mean(dtype=float)), float(x.max())
        lines.append(f"{name:{width}}" + "".join(f"{number:12.5g}" for number in numbers))
    return "\n".join(lines)


def figure(data: Any) -> Any:
    from jrl.core import style

    shown = {"Episode's return": data.returns} if data._table.rewarded else {}
    shown |= {"Episode's length": data.lengths} | dict(_entries(data))
    shown = dict(list(shown.items())[:_MOST_PANELS])
    whole, axes = style.panels(len(shown), (3.0, 2.0))
    for ax, (name, values) in zip(axes, shown.items(), strict=True):
        rows = np.asarray(values)
        stride = -(-rows.size // _MOST_DRAWN)
        x = rows[np.random.default_rng(0).permutation(len(rows))[::stride]].astype(float).ravel()
        ax.hist(x, 30, weights=np.full(len(x), 1 / len(x)), color=style.look(ax, "")["color"])
        style.dress(ax, xlabel=name, ylabel="Share")
    whole.suptitle(data.spec.name, parse_math=False)
    return whole


def _entries(data: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the values of each column, by the name that it had in its table if any."""
    table, columns = data._table, dict(data._notes.columns)
    parts = {"reward": table.reward} if table.rewarded else {}
    for role, tree in (parts | {"action": table.action, "obs": table.observations}).items():
        for path, leaf in jax.tree.leaves_with_path(tree):
            name, x = role + jax.tree_util.keystr(path), np.asarray(leaf).reshape(len(leaf), -1)
            if x.shape[1] > _MOST_ENTRIES:
                yield name, x
                continue
            numbered = [f"{name}[{i}]" if leaf.ndim > 1 else name for i in range(x.shape[1])]
            yield from zip(columns.get(name, numbered), x.T, strict=True)
