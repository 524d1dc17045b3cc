"""Changes to all of a network's params as one call each, where XLA has kernels for every leaf."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jrl.kernel.choice import serving
from jrl.kernel.library import STEP
from jrl.kernel.primitive import Operation

# With more values, XLA's threads are faster.
_LARGE = 2**20
Descend = Callable[[Any, Any, Any], tuple[Any, Any]]
"""`descend(grads, state, params) -> (params, state)`."""


@dataclass(frozen=True)
class Step(Operation):
    """`formula(*numbers, *trees)`, which replaces the first `changed` trees, or if none the number.

    The operands are `numbers` scalars, and then the leaves of each tree in turn.
    Under `vmap`, all have the same leading axes. steps.h has each `name`'s operands in this order.
    """

    name: str
    formula: Callable[..., Any]
    numbers: int
    leaves: int
    changed: int

    @property
    def replaced(self) -> range:
        """The operands whose places the results take."""
        return range(self.numbers, self.numbers + self.changed * self.leaves) or range(1)

    def shapes(self, *operands: Any) -> list[tuple[int, ...]]:
        return [operands[place].shape for place in self.replaced]

    def by_formula(self, *operands: Array) -> list[Array]:
        formula, count = self.formula, self.numbers
        for _ in operands[0].shape:
            formula = jax.vmap(formula)
        trees = [operands[i : i + self.leaves] for i in range(count, len(operands), self.leaves)]
        return jax.tree.leaves(formula(*operands[:count], *trees))

    def by_kernel(self, *operands: Array) -> list[Array]:
        results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in self.shapes(*operands)]
        in_place = {place: index for index, place in enumerate(self.replaced)}
        call = jax.ffi.ffi_call(STEP, results, input_output_aliases=in_place)
        counts = {"numbers": np.int64(self.numbers), "leaves": np.int64(self.leaves)}
        return list(call(*operands, instructions=self.instructions, name=self.name, **counts))

    def batch(self, operands: Any, axes: Any) -> tuple[list[Array], list[int]]:
        pairs = list(zip(operands, axes, strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        stacks = (
            jax.lax.broadcast(x, (size,)) if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in pairs
        )
        results = self(*stacks)
        return results, [0] * len(results)


def _step(name: str, formula: Any, numbers: tuple[Any, ...], trees: Any, changed: int) -> Any:
    """Return what `formula` does. The kernel takes trees of one structure, all in float32."""
    leaves, structure = jax.tree.flatten(trees[0])
    shapes = {tuple(map(jnp.shape, jax.tree.leaves(tree))) for tree in trees}
    are_alike = len(shapes) == len(set(map(jax.tree.structure, trees))) == 1
    are_plain = not any(map(jnp.ndim, numbers)) and 0 < sum(map(jnp.size, leaves)) < _LARGE
    if not (are_alike and are_plain and (instructions := serving(*jax.tree.leaves(trees)))):
        return formula(*numbers, *trees)
    step = Step(instructions, name, formula, len(numbers), len(leaves), changed)
    results = iter(step(*(jnp.asarray(x, jnp.float32) for x in numbers), *jax.tree.leaves(trees)))
    new = [jax.tree.unflatten(structure, [next(results) for _ in leaves]) for _ in range(changed)]
    return new or list(results)


def apply_updates(params: Any, updates: Any) -> Any:
    """`optax.apply_updates`."""
    return _step("add", _add, (1,), (params, updates), changed=1)[0]


def _add(_: Any, params: Any, updates: Any) -> list[Any]:
    # The number only tells how many members there are.
    return [optax.apply_updates(params, updates)]


def blend(tau: ArrayLike, target: Any, params: Any) -> Any:
    """The arithmetic of `jrl.tree.polyak_update`."""
    return _step("blend", _blend, (tau,), (target, params), changed=1)[0]


def _blend(tau: Any, target: Any, params: Any) -> list[Any]:
    def one(new: Array, old: Array) -> Array:
        dtype = jnp.result_type(old)
        mixed = tau * new + (1 - tau) * old if jnp.issubdtype(dtype, jnp.inexact) else new
        # Selecting at the ends keeps 0 * inf, which is NaN, out of the result.
        return jnp.where(tau == 0, old, jnp.where(tau == 1, new, mixed)).astype(dtype)

    return [jax.tree.map(one, params, target)]


class Applying(optax.GradientTransformation):
    """A transform that can also add its updates to the params, with no array in between."""

    applied: Descend | None = None

    @classmethod
    def of(cls, init: Any, update: Any, applied: Descend) -> Self:
        transform = cls(init, update)
        transform.applied = applied
        return transform


def descent(optimizer: optax.GradientTransformation) -> Descend:
    """Return the function that takes one of the optimizer's steps."""

    def descend(grads: Any, state: Any, params: Any) -> tuple[Any, Any]:
        updates, state = optimizer.update(grads, state, params)
        return apply_updates(params, updates), state

    return (isinstance(optimizer, Applying) and optimizer.applied) or descend


def clipped_adam(
    rate: ArrayLike, limit: ArrayLike | None, **options: Any
) -> optax.GradientTransformation:
    """`optax.chain(clipping(limit), optax.adam(rate, **options))`, with the same state."""
    chain = optax.chain(clipping(limit), optax.adam(rate, **options))
    if callable(rate) or options.keys() - {"eps"}:
        return chain
    limits, epsilon = () if limit is None else (limit,), options.get("eps", 1e-8)

    def descend(grads: Any, state: Any, params: Any) -> tuple[Any, Any]:
        unclipped, (adam, scaled) = state
        count, trees = optax.safe_increment(adam.count), (params, adam.mu, adam.nu, grads)
        if not serving(*jax.tree.leaves(trees)):
            return descent(chain)(grads, state, params)
        name, formula = ("clipped_adam", _clipped_adam) if limits else ("adam", _adam)
        params, mu, nu = _step(name, formula, (*limits, rate, epsilon, count), trees, changed=3)
        return params, (unclipped, (adam._replace(count=count, mu=mu, nu=nu), scaled))

    return Applying.of(chain.init, chain.update, descend)


def _adam(rate: Any, epsilon: Any, count: Any, *trees: Any) -> list[Any]:
    (params, mu, nu, grads), adam = trees, optax.adam(rate, eps=epsilon)
    state = optax.ScaleByAdamState(jnp.int32(count) - 1, mu, nu), optax.EmptyState()
    updates, (moments, _) = adam.update(grads, state)
    return [optax.apply_updates(params, updates), moments.mu, moments.nu]


def _clipped_adam(limit: Any, *operands: Any) -> list[Any]:
    *others, grads = operands
    return _adam(*others, clipping(limit).update(grads, None)[0])


def clipping(limit: ArrayLike | None) -> optax.GradientTransformation:
    """`optax.clip_by_global_norm`, for gradients of any precision and in fewer kernels."""

    def update(grads: Any, _: Any) -> Any:
        wide = jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), grads)
        size: Any = _norm(0, wide)[0]
        scale = jnp.where(size < limit, 1, limit / size)
        return jax.tree.map(lambda new, g: (new * scale).astype(g.dtype), wide, grads)

    return optax.identity() if limit is None else optax.stateless(update)


def norm(tree: Any) -> Array:
    """`optax.tree.norm`. An accelerator computes it once for this and for `clipping`."""
    return _step("norm", _norm, (0,), (tree,), changed=0)[0]


def _norm(_: Any, tree: Any) -> list[Array]:
    def joined(tree: Any) -> Array:
        return jnp.linalg.norm(ravel_pytree(tree)[0])

    # Joining spares an accelerator a kernel for each leaf, but on a CPU can outlast the update.
    return [jax.lax.platform_dependent(tree, cpu=optax.tree.norm, default=joined)]
