"""What a training loop carries from round to round."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
from flax import struct
from jax import Array

from jrl.core import mesh
from jrl.envs import Env
from jrl.networks.memory import zero_where
from jrl.regimes.parts import blame
from jrl.regimes.parts.collector import Policy
from jrl.regimes.parts.episodes import totals
from jrl.regimes.parts.tally import Tally
from jrl.transition import Transition

T = TypeVar("T")


class Loop(struct.PyTreeNode):
    """Everything that changes during a run.

    Attributes:
        state: What the algorithm has learned.
        collector: What the regime carries between rounds, such as a `Collector` in mid-episode.
        replay: The buffer, or None.
        tally: The metrics since the last point of the history.
    """

    state: Any
    collector: Any
    replay: Any
    tally: Tally

    def collect(
        self, key: Array, env: Env, policy: Policy, shaping: Any
    ) -> tuple[Self, Transition]:
        """Step every environment once, and tally the episodes that end."""
        collector, transition, metrics = self.collector.step(key, env, policy, shaping)

        def noted(tally: Tally, metrics: Any, ended: Array, transition: Transition) -> Tally:
            rows = zero_where(~ended, totals(metrics))
            sums = {f"train_{name}": x.sum() for name, x in rows.items()}
            return tally.add(sums, ended.sum()).blaming(blame.in_step(transition))

        note = mesh.on_each(noted, mesh.ROWS, mesh.ROWS) if self.tally.is_spread else noted
        tally = note(self.tally, metrics, collector.ended, transition)
        return self.replace(collector=collector, tally=tally), transition


class Rounds(struct.PyTreeNode):
    """The rounds from `first` to `last - 1`, which learn from round `warm` on.

    Keep the counts unbatched under `vmap`: a loop with batched bounds copies all that it carries,
    replay included, at every round.

    Attributes:
        refill: The policy is already trained, so it plays the rounds before `warm` itself.
    """

    first: Any
    warm: Any
    last: Any
    refill: bool = struct.field(pytree_node=False, default=False)


def repeat(step: Callable[[Any, T], T], inputs: Any, value: T) -> T:
    """Apply `step(row, value)` once for each row of `inputs`."""
    return scan(lambda value, row: (step(row, value), None), value, inputs)[0]


def scan(step: Callable[[T, Any], tuple[T, Any]], value: T, inputs: Any) -> tuple[T, Any]:
    """Like `jax.lax.scan`, with no loop around a single row."""
    if len(jax.tree.leaves(inputs)[0]) > 1:
        return jax.lax.scan(step, value, inputs)
    value, output = step(value, jax.tree.map(lambda x: x[0], inputs))
    return value, jax.tree.map(lambda x: x[None], output)
