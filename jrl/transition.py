"""One step of experience, or a batch of them."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.core.identity import LATER_FIELD
from jrl.core.inputs import as_shape
from jrl.spaces import Spec
from jrl.spaces.conforming import conform


class Transition(struct.PyTreeNode):
    """Steps of experience. All leaves share their leading axes: `[batch]` or `[batch, time]`.

    Attributes:
        obs: What the agent saw: an array or any pytree of arrays.
        action: What it did.
        reward: What it got. A team's actions and rewards are `{group: [batch, agents, ...]}`.
        next_obs: What it saw next, before any reset.
        terminated: The episode ended by its own rules, so nothing follows to bootstrap from.
        truncated: A time limit ended the episode. Left out, it is false.
        extras: What the policy recorded as it acted.
        weight: Each row's weight in the loss, `[batch]`. Left out, all weigh the same.
        info: A dict of the env's values that `wrappers.keep_info` keeps, or None.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any = None
    extras: Any = None
    weight: Any = None
    info: Any = struct.field(default=None, metadata={**LATER_FIELD})

    @property
    def done(self) -> Array:
        """Whether the episode ended here, for either reason."""
        return jnp.logical_or(self.terminated, False if self.truncated is None else self.truncated)

    def clean(self, spec: Spec | None = None) -> Self:
        """Return arrays with bool flags of one shape, so that no column vector can broadcast.

        With a `spec`, the other fields are checked against it and take its shapes and dtypes.
        Without one, they only have to have as many rows as the flags.
        """
        shape = jnp.asarray(self.terminated).shape
        if not shape or not shape[0]:
            raise ValueError(f"terminated has shape {shape}, but a batch needs one flag per row.")
        leading = (shape[0], *(n for n in shape[1:] if n != 1))
        names = "obs", "action", "reward", "next_obs"
        if spec is None:
            fields = {name: as_rows(getattr(self, name), leading[0], name) for name in names}
        else:
            spaces = spec.observation, spec.action, spec.reward, spec.observation
            fields = {
                name: conform(getattr(self, name), space, leading, name)
                for name, space in zip(names, spaces, strict=True)
            }
        truncated = jnp.zeros(leading, bool) if self.truncated is None else self.truncated

        def without_unit_axes(x: Any) -> Any:
            fits = jnp.shape(x)[: len(shape)] == shape
            return jnp.reshape(x, (*leading, *jnp.shape(x)[len(shape) :])) if fits else x

        weight = self.weight
        return self.replace(
            extras=jax.tree.map(without_unit_axes, self.extras),
            info=jax.tree.map(without_unit_axes, as_rows(self.info, leading[0], "info")),
            weight=None if weight is None else as_shape(weight, leading[:1], jnp.float32, "weight"),
            terminated=as_shape(self.terminated, leading, bool, "terminated"),
            truncated=as_shape(truncated, leading, bool, "truncated"),
            **fields,
        )

    def mean(self, per_row: Array) -> Array:
        """Return the mean of `per_row` `[batch]`, each times its row's weight."""
        return weighted_mean(per_row, self.weight).mean()


def weighted_mean(per_row: Array, weight: Array | None) -> Array:
    """Return the mean over the first axis of `per_row`, each row times its `weight` `[batch]`."""
    if weight is not None:
        per_row = jnp.expand_dims(weight, range(1, per_row.ndim)) * per_row
    return per_row.mean(axis=0)


def share(part: Array, whole: Array) -> Array:
    """Return `part / whole`, for weights that may all be 0."""
    # Not a tiny floor: XLA joins two divisions into one, and the floors' product would be 0.
    return part / jnp.where(whole > 0, whole, 1)


def map_steps(function: Callable[[Array], Array], batch: Transition) -> Transition:
    """Apply `function` to each leaf but the weights, which belong to whole rows."""
    return jax.tree.map(function, batch.replace(weight=None)).replace(weight=batch.weight)


def cut_up(windows: Transition, *row: int) -> Transition:
    """Cut `[batch, time]` into more rows of that shape, each with the weight that it had."""
    rows, weight = map_steps(lambda x: x.reshape(-1, *row, *x.shape[2:]), windows), windows.weight
    if weight is None:
        return rows
    return rows.replace(weight=weight.ravel().repeat(len(rows.terminated) // weight.size))


def team_total(amounts: Any) -> Array:
    """Return `[rows]`, the sum of rewards or costs over a team's groups and agents."""
    each = (x.reshape(len(x), -1).sum(axis=1) for x in jax.tree.leaves(amounts))
    return functools.reduce(jnp.add, each)


def as_batch(batch: Any, spec: Spec | None = None) -> Transition:
    """Return `batch.clean(spec)`, once `batch` is known to be a `Transition`."""
    if not isinstance(batch, Transition):
        raise ValueError(f"batch must be a jrl.Transition, not a {type(batch).__name__}.")
    return batch.clean(spec)


def as_rows(tree: Any, rows: int, name: str) -> Any:
    """Return a pytree of arrays `[rows, ...]`. A list is one array if it has an item per row."""

    def convert(node: Any) -> Any:
        if isinstance(node, list) and len(node) != rows and jnp.asarray(node[:1]).ndim > 1:
            return [convert(item) for item in node]
        array = jnp.asarray(node)
        if array.shape[:1] != (rows,):
            raise ValueError(f"{name} has shape {array.shape}, but the batch has {rows} rows.")
        return array

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, list))
