"""Logged transitions with their spaces."""

import dataclasses
import hashlib
from typing import Any, Self

import jax
import numpy as np
from flax import struct

from jrl.data.table import Table
from jrl.spaces import Spec
from jrl.spaces.readings import sizes_of
from jrl.transition import Transition


@dataclasses.dataclass(frozen=True)
class Origin:
    """Which data these are.

    Attributes:
        digest: Of the transitions as they were first read. Checkpoints hold it.
        arguments: The JSON for `Dataset.load(**arguments)`, if they came from a file.
    """

    digest: str
    arguments: dict[str, Any] | None = dataclasses.field(default=None, hash=False)


class Dataset(struct.PyTreeNode):
    """Episodes to learn from. It is a pytree, so pass it to a jitted function as an argument.

    Attributes:
        spec: The spaces of its observations and actions.
    """

    spec: Spec
    _table: Table
    _origin: Origin = struct.field(pytree_node=False)

    @classmethod
    def _of(cls, spec: Spec, steps: Transition) -> Self:
        """Take transitions as `Table.of` does."""
        table, digest = Table.of(steps), hashlib.sha256()
        for column in jax.tree.leaves(table):
            digest.update(np.asarray(column).data)
        return cls(spec, table, Origin(digest.hexdigest()[:16]))

    def __len__(self) -> int:
        return len(self._table)

    def _for(self, spec: Spec) -> Self:
        """Return the same data in the spaces of an env, or refuse them if they do not fit."""
        if sizes_of(self.spec) != sizes_of(spec):
            raise ValueError(
                f"The data have {sizes_of(self.spec)}, but {spec.name} has {sizes_of(spec)}."
            )
        return self.replace(spec=spec)
