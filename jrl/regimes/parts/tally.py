"""Running means of what happens between two evaluations."""

from collections.abc import Collection, Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core import mesh
from jrl.regimes.parts import blame
from jrl.regimes.parts.blame import NAN_SOURCE
from jrl.wrappers.seating import RIVAL

_TAKEN = "diverged", NAN_SOURCE, "seed", "step", "transitions"


class Tally(struct.PyTreeNode):
    """A `[sum, count]` pair for each name. `NAN_SOURCE` has a culprit in place of the sum."""

    totals: dict[str, Array]

    @classmethod
    def create(cls, names: Iterable[str]) -> Self:
        """Return a tally of those metrics, with nothing in it."""
        return cls({name: jnp.zeros(2, jnp.float32) for name in names})

    @classmethod
    def of(cls, episodes: Collection[str], metrics: dict[str, Any]) -> Self:
        """Return an empty tally of the metrics of `episodes`, and the scalars among `metrics`."""
        episodes = [name for name in episodes if name != RIVAL]
        taken = [*_TAKEN, *(f"{stage}_{name}" for name in episodes for stage in ("train", "eval"))]
        scalars = [name for name in metrics if jnp.ndim(metrics[name]) == 0]
        for name in scalars:
            if name in taken or name.startswith("eval_return"):
                raise ValueError(f"The history has its own {name!r}. Rename that metric of learn.")
        return cls.create([*(f"train_{name}" for name in episodes), *scalars, NAN_SOURCE])

    def add(self, sums: dict[str, Any], count: ArrayLike = 1) -> Self:
        """Add `count` observations of each name. Entries that are not tallied are ignored."""

        def plus(total: Array, pair: Array) -> Array:
            return total.at[0].add(pair) if self.is_spread else total + pair

        added = {
            name: plus(total, jnp.array([sums[name], count], jnp.float32))
            for name, total in self.totals.items()
            if name in sums
        }
        tally = self.replace(totals=self.totals | added)
        return tally.blaming(blame.in_update({name: sums[name] for name in added}))

    def blaming(self, culprit: Array) -> Self:
        """Note where a NaN came from, unless an earlier one has been noted."""
        if NAN_SOURCE not in self.totals:
            return self
        first = blame.either(self.totals[NAN_SOURCE], culprit.astype(jnp.float32))
        return self.replace(totals=self.totals | {NAN_SOURCE: first})

    def spread(self) -> Self:
        """On several devices, return a row for each, which it adds to with no collective."""

        def row(totals: dict[str, Array]) -> dict[str, Array]:
            is_first = jax.lax.axis_index(mesh.AXIS) == 0
            return {
                k: jnp.where(is_first | (k == NAN_SOURCE), x, 0)[None] for k, x in totals.items()
            }

        if mesh.count() == 1:
            return self
        return type(self)(mesh.on_each(row, mesh.WHOLE, mesh.ROWS)(self.totals))

    @property
    def is_spread(self) -> bool:
        """Whether it has a row for each device."""
        return any(x.ndim > 1 for x in self.totals.values())

    def joined(self) -> Self:
        """Undo `spread`."""

        def join(totals: dict[str, Array]) -> dict[str, Array]:
            rows = jax.lax.all_gather(jnp.concatenate(list(totals.values())), mesh.AXIS)
            pairs = zip(totals, rows.swapaxes(0, 1), strict=True)
            return {k: x.max(axis=0) if k == NAN_SOURCE else x.sum(axis=0) for k, x in pairs}

        if not self.is_spread:
            return self
        return type(self)(mesh.on_each(join, mesh.ROWS, mesh.WHOLE)(self.totals))

    @property
    def culprit(self) -> Array:
        """That of the first NaN, or 0."""
        return self.totals[NAN_SOURCE][0] if NAN_SOURCE in self.totals else jnp.float32(0)

    def means(self) -> dict[str, Array]:
        """Return each mean, which is NaN where nothing was observed."""
        return {name: x[0] / x[1] for name, x in self.totals.items() if name != NAN_SOURCE}
