"""How active the hidden units of any Flax module are."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.networks.convolution import Conv
from jrl.networks.linear import HEADS, LayerNorm, Linear
from jrl.networks.modes import call

# A unit is dormant with up to this share of its layer's mean activity (Sokar et al., 2023).
DORMANT = 0.025


def for_watching(module: nn.Module, key: Array) -> Callable[..., tuple[Any, Any]]:
    """Return `apply(variables, *inputs) -> (outputs, activity)`, as in acting.

    The activity is each unit's mean size `[units]`, for each of jrl's layers that has an
    activation. In a network with none, such as a user's, it is that of what the heads read.
    """

    def apply(variables: Any, *inputs: Any) -> tuple[Any, Any]:
        with nn.intercept_methods(_Watcher()):
            options: Any = {"rngs": {"params": key}, "mutable": ["activity"], "method": call}
            return module.apply(variables, *inputs, **options)

    return apply


def dormant(activity: Any) -> list[Array]:
    """Return whether each unit is dormant, as `[..., units]` for each layer."""
    return [x <= DORMANT * x.mean(axis=-1, keepdims=True) for x in jax.tree.leaves(activity)]


class _Watcher:
    def __init__(self) -> None:
        self.has_layers = False

    def __call__(self, method: Any, args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        layer, outputs = context.module, method(*args, **kwargs)
        if context.method_name != "__call__" or not isinstance(layer, Linear | LayerNorm | Conv):
            return outputs
        takes_it_second = not isinstance(layer, Linear) and len(args) > 1
        if (args[1] if takes_it_second else kwargs.get("activation", "linear")) != "linear":
            self.has_layers = True
            _note(layer, outputs)
        elif layer.name in HEADS and not self.has_layers:
            _note(layer, args[0])
        return outputs


def _note(layer: nn.Module, x: Array) -> None:
    # Sown, so that it can leave the `vmap` of an ensemble or a team.
    layer.sow("activity", "units", jnp.abs(x).reshape(-1, x.shape[-1]).mean(axis=0))
