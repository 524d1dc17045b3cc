"""A ring buffer that is sampled by priority (Schaul et al., 2016)."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jrl.core.inputs import as_shape
from jrl.replay.sum_tree import SumTree
from jrl.replay.uniform import Replay


class PrioritizedReplay(Replay):
    """A `Replay` with a priority for the window that starts at each slot.

    Attributes:
        tree: The priorities. They are zero where no whole window starts.
        max_priority: The highest priority so far, which each new window gets.
    """

    tree: SumTree
    max_priority: Array

    @classmethod
    def create(cls, step: Any, capacity: int, window: int = 1) -> Self:
        plain = Replay.create(step, capacity, window)
        tree = SumTree.create(jnp.zeros(plain.shape[0] * plain.shape[1], jnp.float32))
        return cls(**vars(plain), tree=tree, max_priority=jnp.float32(1))

    def add(self, step: Any) -> Self:
        rows, envs = self.shape
        # This step completes the windows that start in an earlier row, and breaks those here.
        changed = {(1 - self.window) % rows: (self.size + 1 >= self.window) * self.max_priority}
        changed.setdefault(0, jnp.float32(0))
        first = (self.cursor + jnp.array(list(changed))) % rows * envs
        slots = (first[:, None] + jnp.arange(envs)[None]).reshape(-1).astype(jnp.uint32)
        tree = self.tree.set(slots, jnp.stack(list(changed.values())).repeat(envs))
        return super().add(step).replace(tree=tree)

    def draw(
        self, key: Array, batch_size: int, beta: ArrayLike = 1.0
    ) -> tuple[Array, Array | None]:
        """Return slots `[batch_size]`, and their importance weights to the power `beta`.

        The weights are scaled so that the batch's largest is 1.
        """
        slots, priority = self.tree.sample(key, self._drawable(batch_size))
        return slots, (priority.min() / priority) ** beta

    def prioritize(self, slots: Array, priority: Array) -> Self:
        """Give drawn `slots` `[batch]` new priorities. Any that is not above 0 is dropped."""
        slots = jnp.asarray(slots, jnp.uint32).reshape(-1)
        priority = as_shape(priority, slots.shape, jnp.float32, "priority")
        # The bound keeps the sum of 2**31 priorities finite.
        usable = (priority > 0) & (priority < 1e29)
        priority = jnp.where(usable, priority, self.tree.weights[slots])
        highest = jnp.maximum(self.max_priority, priority.max())
        return self.replace(tree=self.tree.set(slots, priority), max_priority=highest)

    def contents(self) -> dict[str, Any]:
        priorities = self.tree.weights[: self.shape[0] * self.shape[1]].reshape(self.shape)
        own = {
            "priorities": jnp.roll(priorities, -self._oldest, 0),
            "max_priority": self.max_priority,
        }
        return super().contents() | own

    def with_contents(self, contents: dict[str, Any]) -> Self:
        replay = super().with_contents(contents)
        tree = SumTree.create(jnp.roll(contents["priorities"], replay._oldest, 0).reshape(-1))
        return replay.replace(tree=tree, max_priority=contents["max_priority"])
