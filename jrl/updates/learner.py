"""A network's parameters together with what training keeps beside them."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.tree import polyak_update

Metrics = dict[str, Array]
Objective = Callable[[Any], tuple[Any, Metrics]]
"""`objective(params) -> (scalar, metrics)`."""


class Learner(struct.PyTreeNode):
    """Parameters, their slowly moving target copy, and the optimizer's state.

    It holds arrays only. The optimizer itself is a pair of functions, which each update is given.
    """

    params: Any
    target_params: Any
    opt_state: optax.OptState

    @classmethod
    def create(
        cls, params: Any, optimizer: optax.GradientTransformation, target: bool = True
    ) -> Self:
        """Start with the target equal to `params`, or with None in its place."""
        # A copy, because one buffer cannot be donated to a jitted function twice.
        target_params = jax.tree.map(jnp.copy, params) if target else None
        return cls(params, target_params, _built(optimizer).init(params))

    def minimize(
        self, loss: Callable[[Any], tuple[Array, Metrics]], optimizer: optax.GradientTransformation
    ) -> tuple[Self, Metrics]:
        """Take one step down `loss(params) -> (scalar, metrics)`, which gain `"loss"`."""
        if self.opt_state is None:
            raise ValueError("This state was saved with policy_only=True, so it cannot learn on.")
        (value, metrics), grads = jax.value_and_grad(loss, has_aux=True)(self.params)
        updates, opt_state = _built(optimizer).update(grads, self.opt_state, self.params)
        params = optax.apply_updates(self.params, updates)
        return self.replace(params=params, opt_state=opt_state), {"loss": value, **metrics}

    def move_target(self, tau: ArrayLike) -> Self:
        """Move the target a fraction `tau` of the way to `params`."""
        if self.target_params is None:
            return self
        return self.replace(target_params=polyak_update(self.params, self.target_params, tau))


def plus(objective: Objective, extra: Objective | None) -> Objective:
    """Return the sum of two losses, with the metrics of both."""
    if extra is None:
        return objective

    def both(params: Any) -> tuple[Array, Metrics]:
        (loss, metrics), (more, further) = objective(params), extra(params)
        if jnp.shape(more):
            raise ValueError(f"extra_loss must give a scalar, not shape {jnp.shape(more)}.")
        return loss + more, metrics | further

    return both


def stacked(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Return `optimizer` for params `[agents, ...]`, with a state and a clip for each agent."""
    return optax.GradientTransformation(*map(jax.vmap, _built(optimizer)))


def _built(optimizer: Any) -> optax.GradientTransformation:
    if not hasattr(optimizer, "update"):
        raise ValueError(f"optimizer must be built, as optax.adam(1e-3) is, not {optimizer!r}.")
    return optax.GradientTransformation(optimizer.init, optimizer.update)
