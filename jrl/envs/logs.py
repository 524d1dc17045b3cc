"""The data set that a run learns from, as its env carries it.

Mostly it is parked: no leaf of the env, so that `vmap`, lanes and checkpoints never copy it. Only
on the way into a compiled stage are its arrays attached, as one argument for all runs.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.data.dataset import Dataset, Origin
from jrl.data.table import Table
from jrl.spaces import Spec, zeros


@dataclasses.dataclass(frozen=True)
class Parked:
    """A data set, or what a checkpoint knows of one."""

    origin: Origin
    rows: int
    data: Dataset | None = dataclasses.field(default=None, compare=False, repr=False)


class Logs(struct.PyTreeNode):
    """The arrays, or else where they are parked. Arrays that a user's `jit` traces have both."""

    table: Table | None
    parked: Parked | None = struct.field(pytree_node=False)

    @classmethod
    def of(cls, data: Dataset) -> Self:
        if isinstance(data._table.place, jax.core.Tracer):
            return cls(data._table, Parked(data._origin, len(data)))
        return cls(None, Parked(data._origin, len(data), data))

    @property
    def rewarded(self) -> bool:
        """Whether the data have rewards."""
        return self.parked.origin.rewarded if self.parked else self.table.rewarded  # type: ignore[union-attr]

    def found(self, spec: Spec) -> Self:
        """Return logs that have their data, read again from the file if need be."""
        if self.table is not None or self.parked is None or self.parked.data is not None:
            return self
        if (arguments := self.parked.origin.arguments) is None:
            raise ValueError("This run learns from a data set that it does not hold. Pass data=.")
        return self.given(Dataset._reload(arguments), spec)

    def given(self, data: Dataset, spec: Spec) -> Self:
        """Return the logs of `data`, once those are known to be the parked ones."""
        if self.parked and data._origin.digest != self.parked.origin.digest:
            raise ValueError(
                f"The run learned from other data: {self.parked.rows:,} transitions, where these "
                f"are {len(data):,} with other values. To go on with new data, pass them to resume."
            )
        return self.of(data._for(spec))

    def attached(self, spec: Spec) -> Self:
        """Return the arrays alone, so that equal shapes share a program and none keeps them."""
        found = self.found(spec)
        table = found.table if found.table is not None else found.parked.data._table  # type: ignore[union-attr]
        return type(self)(table, None)


@dataclasses.dataclass(frozen=True)
class NoEnv:
    """The source of a run that has only data. Its episodes end at once, and nothing scores them."""

    spec: Spec
    default_params = ()

    def reset(self, key: Array, params: Any) -> tuple[Any, Any]:
        return zeros(self.spec.observation), ()

    def step(self, key: Array, state: Any, action: Any, params: Any) -> Any:
        obs, reward = zeros((self.spec.observation, self.spec.reward))
        return obs, state, reward, jnp.array(True), jnp.array(False), {"final_observation": obs}
