"""What `evolve` returns."""

from typing import TYPE_CHECKING

import jax
from flax import struct
from jax import Array

from jrl.core.inputs import as_int, as_key
from jrl.experiments.planning.verdict import doubling
from jrl.experiments.running.replaying import Advice, Terms, advise
from jrl.training import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Lineage(struct.PyTreeNode):
    """What happened to a population. Arrays are `[generations, size]`, but for `step`.

    Attributes:
        step: The transitions that each member had taken at the end of each generation.
        parents: The member whose state each one began the generation with: itself, or a better one.
        settings: The values that it trained with, by name.
        scores: Its metric at the end of the generation.
    """

    step: Array
    parents: Array
    settings: dict[str, Array]
    scores: Array


class Population(struct.PyTreeNode):
    """What `evolve` returns. A run's history is that of its ancestors, and then its own.

    Attributes:
        best: The member with the best last evaluation. Evaluate it afresh for a score to report.
        runs: All members, stacked.
        lineage: Their parents, settings and scores over time.
        schedule: The settings `[generations]` that led to `best`, by name. Luck had a part, so take
            `advice` for a new run.
    """

    best: Run
    runs: Run
    lineage: Lineage
    schedule: dict[str, Array]
    _ancestors: Array
    _terms: Terms = struct.field(pytree_node=False)
    _logs: tuple[tuple[str, bool], ...] = struct.field(pytree_node=False)

    def advice(self, key: Array, seeds: int | None = None) -> Advice:
        """Train fresh runs on `schedule` and on the start, and return the one to use.

        `seeds` is like the `fresh_seeds` of `tune`: left out, they grow while there is doubt.
        """
        self._check_single()
        counts = doubling() if seeds is None else [as_int(seeds, "seeds", 2)]
        start = {name: x[:, 0] for name, x in self.lineage.settings.items()}
        return advise(self.best, [self.schedule, start], self._terms, as_key(key), counts)

    def plot(self) -> "Figure":
        """Draw the lineage at its scores, and the schedule of each setting."""
        from jrl.experiments.reporting import search_figures

        self._check_single()
        tree, ancestors = jax.device_get((self.lineage, self._ancestors))
        return search_figures.lineage(
            tree, ancestors, self._terms.criterion.metric, dict(self._logs)
        )

    def _check_single(self) -> None:
        if self._ancestors.ndim > 1:
            raise ValueError("This holds several populations. Take one out with jax.tree.map.")

    def __repr__(self) -> str:
        *_, generations, size = self.lineage.parents.shape
        return f"Population({size} members, {generations} generations, steps={self.best.steps:_})"
