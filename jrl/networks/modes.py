"""Applying any Flax module, for acting or for a gradient step.

A module is learning when it has the random stream `"dropout"`. That reaches any depth of jrl's own
modules with no argument, and `call` turns it into the flag that a user's module takes.
"""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax.errors import ModifyScopeVariableError
from jax import Array

# The usual names of the flag, and what each is while learning.
_FLAGS = dict.fromkeys(("train", "training", "is_training", "update_stats"), True)
_FLAGS |= dict.fromkeys(("deterministic", "use_running_average"), False)


def for_acting(module: nn.Module, key: Array | None = None, **rngs: Array) -> Callable[..., Any]:
    """Return `apply(variables, *inputs) -> outputs`, with `train` False and no state changed.

    `key` serves any random stream that `rngs` does not name. Left out, it is a fixed one.
    """

    def apply(variables: Any, *inputs: Any) -> Any:
        streams = {"params": jax.random.key(0) if key is None else key, **rngs}
        try:
            return module.apply(variables, *inputs, rngs=streams, method=call)
        except ModifyScopeVariableError as error:
            raise ValueError(
                "The network changes its state while it acts. Let its __call__ take `train`, and "
                "change state only then, as with nn.BatchNorm(use_running_average=not train)."
            ) from error

    return apply


def for_learning(module: nn.Module, key: Array, **rngs: Array) -> Callable[..., tuple[Any, Any]]:
    """Return `apply(variables, *inputs) -> (outputs, collections)`, with `train` True.

    The collections are the new values of all in `variables` but `"params"`. `key` serves dropout
    and any random stream that `rngs` does not name.
    """

    def apply(variables: Any, *inputs: Any) -> tuple[Any, Any]:
        streams = {"params": key, "dropout": jax.random.fold_in(key, 0), **rngs}
        mutable = collections_of(variables)
        return module.apply(variables, *inputs, rngs=streams, mutable=mutable, method=call)

    return apply


def collections_of(*variables: Any) -> tuple[str, ...]:
    """Return the names of the state that Flax variables hold beside their params."""
    return tuple(sorted({name for each in variables for name in each} - {"params"}))


def call(module: nn.Module, *inputs: Any) -> Any:
    """Call a bound module. A user's gets its flag, and so do the layers in it that lack theirs."""
    if type(module).__module__.startswith("jrl."):
        return module(*inputs)
    with nn.intercept_methods(_Flagger(module.has_rng("dropout"))):
        return module(*inputs)


class _Flagger:
    """Fills in the flags that a call leaves open."""

    def __init__(self, learning: bool) -> None:
        self.learning, self.handed_over = learning, False

    def __call__(self, method: Any, args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        if context.method_name != "__call__":
            return method(*args, **kwargs)
        module, outside = context.module, self.handed_over
        _, *parameters = inspect.signature(type(module).__call__).parameters.values()
        given = {each.name: x for each, x in zip(parameters, args, strict=False)} | kwargs
        flags = [each for each in parameters if each.name in _FLAGS]
        # Inside a module that has been given the flag, a default is that module's own choice.
        filled = {
            each.name: self.learning == _FLAGS[each.name]
            for each in flags
            if each.name not in given
            and not isinstance(getattr(module, each.name, None), bool)
            and not (outside and isinstance(each.default, bool))
        }
        if self.learning and isinstance(module, nn.Dropout) and module.rate:
            _warn_if_off(module, given.get("deterministic", module.deterministic))
        self.handed_over = outside or bool(flags)
        try:
            return method(*args, **kwargs, **filled)
        finally:
            self.handed_over = outside


def _warn_if_off(dropout: nn.Dropout, deterministic: Any) -> None:
    if deterministic is True:
        warnings.warn(
            f"The dropout {'/'.join(dropout.path)} is off while the network learns. Let the "
            "network's __call__ take `train`, and pass deterministic=not train.",
            stacklevel=1,
        )
