"""What a training loop carries from round to round."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
from flax import struct
from jax import Array

from jrl.envs import Env
from jrl.networks.memory import zero_where
from jrl.training.collector import Collector, Policy
from jrl.training.evaluation import totals
from jrl.training.tally import Tally
from jrl.transition import Transition

T = TypeVar("T")


class Loop(struct.PyTreeNode):
    """Everything that changes during a run."""

    state: Any
    collector: Collector
    replay: Any
    tally: Tally

    def collect(
        self, key: Array, env: Env, policy: Policy, shaping: Any
    ) -> tuple[Self, Transition]:
        """Step every environment once, and tally the episodes that end."""
        collector, transition, metrics = self.collector.step(key, env, policy, shaping)
        ended = zero_where(~collector.ended, totals(metrics))
        sums = {f"train_{name}": x.sum() for name, x in ended.items()}
        tally = self.tally.add(sums, collector.ended.sum())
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
    if len(jax.tree.leaves(inputs)[0]) == 1:
        return step(jax.tree.map(lambda x: x[0], inputs), value)
    return jax.lax.scan(lambda value, row: (step(row, value), None), value, inputs)[0]
