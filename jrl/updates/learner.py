"""A network's parameters together with what training keeps beside them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jrl.core.identity import LATER_FIELD
from jrl.kernel.steps import Applying, descent
from jrl.tree import polyak_update

Metrics = dict[str, Array]
Objective = Callable[[Any], tuple[Any, Metrics]]
"""`objective(params) -> (scalar, metrics)`."""
TrainApply = Callable[..., tuple[Any, Any]]
"""Like an `apply`, in training mode: `train_apply(params, *inputs) -> (outputs, collections)`."""
_STATISTICS = "batch_stats"


class Learner(struct.PyTreeNode):
    """Parameters, their slowly moving target copy, and the optimizer's state.

    The optimizer itself is a pair of functions, which each update is given.

    Attributes:
        collections: The keys of `params` that hold a network's state, as `"batch_stats"`
            always does. The optimizer never sees them, and the target follows them as it does the
            rest.
    """

    params: Any
    target_params: Any
    opt_state: optax.OptState
    collections: tuple[str, ...] = struct.field(
        pytree_node=False, default=(), metadata={**LATER_FIELD}
    )

    @classmethod
    def create(
        cls,
        params: Any,
        optimizer: optax.GradientTransformation,
        target: bool = True,
        collections: str | Iterable[str] = (),
    ) -> Self:
        """Start with the target equal to `params`, or with None in its place."""
        # A copy, because one buffer cannot be donated to a jitted function twice.
        target_params = jax.tree.map(jnp.copy, params) if target else None
        names = [collections] if isinstance(collections, str) else collections
        held = tuple(sorted(name for name in names if name in params))
        if isinstance(params, Mapping) and _STATISTICS in params:
            held = tuple(sorted({*held, _STATISTICS}))
        _check_no_statistics(_without(params, held))
        return cls(params, target_params, _built(optimizer).init(_without(params, held)), held)

    @property
    def slow(self) -> Any:
        """The target's params, or with no target the network's own."""
        return self.params if self.target_params is None else self.target_params

    def minimize(
        self, loss: Objective, optimizer: optax.GradientTransformation
    ) -> tuple[Self, Metrics]:
        """Take one step down `loss(params) -> (scalar, metrics)`, which gain `"loss"`.

        A dict under `"collections"` in the metrics is taken out, as the network's new state.
        """

        def forward(params: Any) -> tuple[Any, Any]:
            value, metrics = loss(params)
            others = {name: x for name, x in metrics.items() if name != "collections"}
            return (value, others), metrics.get("collections", {})

        return self.fit(forward, lambda outputs: outputs, optimizer)

    def fit(
        self,
        forward: Callable[[Any], tuple[Any, Any]],
        loss: Callable[[Any], tuple[Array, Metrics]],
        optimizer: optax.GradientTransformation,
        extra_loss: Objective | None = None,
        measure: Callable[[Any], Metrics] | None = None,
    ) -> tuple[Self, Metrics]:
        """Take one step on a network's outputs, and keep its new state.

        Args:
            forward: `forward(params) -> (outputs, collections)`, in training mode.
            loss: `loss(outputs) -> (scalar, metrics)`. The metrics gain `"loss"`.
            optimizer: The transform that the learner was created with.
            extra_loss: `extra_loss(params) -> (scalar, metrics)`, added to that.
            measure: `measure(gradient) -> metrics`, before any clip.
        """
        if self.opt_state is None:
            raise ValueError("This state was saved with policy_only=True, so it cannot learn on.")
        trained = _without(self.params, self.collections)
        kept = {name: self.params[name] for name in self.collections}

        def objective(trained: Any) -> tuple[Array, Any]:
            outputs, state = forward(params := _with(trained, kept))
            value, metrics = loss(outputs)
            more, further = (0, {}) if extra_loss is None else checked_loss(extra_loss(params))
            return value + more, (metrics | further, state)

        (value, (metrics, state)), grads = jax.value_and_grad(objective, has_aux=True)(trained)
        for name in state.keys() - self.collections:
            raise ValueError(
                f"The network keeps state in {name!r}, which the optimizer must not train. "
                f"Pass collections=[{name!r}] where the learner is created."
            )
        metrics = metrics if measure is None else measure(grads) | metrics
        trained, opt_state = descent(_built(optimizer))(grads, self.opt_state, trained)
        params = _with(trained, kept | dict(state))
        return self.replace(params=params, opt_state=opt_state), {"loss": value, **metrics}

    def move_target(self, tau: ArrayLike) -> Self:
        """Move the target a fraction `tau` of the way to `params`."""
        if self.target_params is None:
            return self
        return self.replace(target_params=polyak_update(self.params, self.target_params, tau))


def forward_of(apply: Any, train_apply: TrainApply | None, *inputs: Any) -> Callable[[Any], Any]:
    """Return what `Learner.fit` takes. Without `train_apply`, a network learns as it acts."""
    if train_apply is None:
        return lambda params: (apply(params, *inputs), {})
    return lambda params: train_apply(params, *inputs)


def stacked(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Return `optimizer` for params `[agents, ...]`, with a state and a clip for each agent."""
    functions = _built(optimizer).init, optimizer.update, descent(optimizer)
    return Applying.of(*map(jax.vmap, functions))


def _check_no_statistics(trained: Any) -> None:
    for path, _ in jax.tree.leaves_with_path(trained):
        if any(getattr(key, "key", None) == _STATISTICS for key in path):
            raise ValueError(
                f"The optimizer would train params{jax.tree_util.keystr(path)} as a weight. Put "
                'all statistics at the top, as in {"params": ..., "batch_stats": ...}.'
            )


def checked_loss(result: Any) -> Any:
    """Return what an `extra_loss` gave, once it is known to be a scalar and metrics."""
    if not isinstance(result, tuple | list):
        raise ValueError("extra_loss must return a pair: a scalar, and a dict of metrics.")
    if jnp.shape(result[0]):
        raise ValueError(f"extra_loss must give a scalar, not shape {jnp.shape(result[0])}.")
    return result


def _without(params: Any, names: tuple[str, ...]) -> Any:
    return {name: x for name, x in params.items() if name not in names} if names else params


def _with(params: Any, collections: dict[str, Any]) -> Any:
    return params | collections if collections else params


def _built(optimizer: Any) -> optax.GradientTransformation:
    if not hasattr(optimizer, "update"):
        raise ValueError(f"optimizer must be built, as optax.adam(1e-3) is, not {optimizer!r}.")
    return optimizer
