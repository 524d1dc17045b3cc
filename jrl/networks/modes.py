"""Applying any Flax module, for acting or for a gradient step.

A module is learning when it has the random stream `"dropout"`. That reaches any depth of jrl's own
modules with no argument, and `call` turns it into the flag that a user's module takes.
"""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import flax.linen as nn
import jax
from flax.errors import ModifyScopeVariableError
from jax import Array

# The usual names of the flag, and what each is while learning.
_FLAGS = dict.fromkeys(("train", "training", "is_train", "is_training", "update_stats"), True)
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
    flagger = _Flagger(module.has_rng("dropout"))
    # Directly too, since a transform such as `nn.remat` takes the arguments before an interceptor.
    with nn.intercept_methods(flagger):
        return flagger(module, inputs, {}, SimpleNamespace(module=module, method_name="__call__"))


class _Flagger:
    """Fills in the flags that a call leaves open, and sets those that are fields of a module.

    Inside a module that has the flag, a field or a default is that module's own choice.
    """

    def __init__(self, learning: bool) -> None:
        self.learning, self.handed_over = learning, False
        # The mode that the nearest module with a flag was called in.
        self.mode = learning

    def __call__(self, method: Any, args: Any, kwargs: dict[str, Any], context: Any) -> Any:
        module, outside = context.module, self.handed_over
        if context.method_name not in ("setup", "__call__"):
            return method(*args, **kwargs)
        fields = [name for name in _FLAGS if isinstance(vars(module).get(name), bool)]
        packages = {cls.__module__.partition(".")[0] for cls in type(module).__mro__}
        is_layer = packages == {"flax", "builtins"}
        for name in () if outside or is_layer else fields:
            # A bound module is a copy that lives for one `apply`.
            object.__setattr__(module, name, self.learning == _FLAGS[name])
        if context.method_name == "setup":
            return method(*args, **kwargs)
        _, *parameters = inspect.signature(type(module).__call__).parameters.values()
        given = {each.name: x for each, x in zip(parameters, args, strict=False)} | kwargs
        flags = [each for each in parameters if each.name in _FLAGS]
        for each in flags:
            if each.name in (*given, *fields) or (outside and isinstance(each.default, bool)):
                continue
            given[each.name] = value = self.learning == _FLAGS[each.name]
            # By position where that is possible, as `nn.remat` needs for a static argument.
            is_next = parameters.index(each) == len(args) and each.kind != each.KEYWORD_ONLY
            args, kwargs = (
                ((*args, value), kwargs) if is_next else (args, kwargs | {each.name: value})
            )
        settings = vars(module) | {k: x for k, x in given.items() if x is not None}
        self._check_not_stuck(module, settings)
        self.handed_over, mode = outside or bool(flags or fields), self.mode
        # A default may be a flag that its caller forgot, so only another value counts as chosen.
        chosen = {k: settings[k] for k in fields if settings[k] != getattr(type(module), k, None)}
        for name, value in () if is_layer else (chosen | given).items():
            if name in _FLAGS and isinstance(value, bool):
                self.mode = value == _FLAGS[name]
        try:
            return method(*args, **kwargs)
        finally:
            self.handed_over, self.mode = outside, mode

    def _check_not_stuck(self, layer: nn.Module, settings: dict[str, Any]) -> None:
        if isinstance(layer, nn.BatchNorm):
            is_stuck = self.learning and not self.handed_over and settings["use_running_average"]
        elif isinstance(layer, nn.Dropout | nn.MultiHeadDotProductAttention):
            rate = settings.get("rate", settings.get("dropout_rate"))
            is_stuck = rate and settings["deterministic"] is self.learning is self.mode
        else:
            return
        if is_stuck:
            when = "off while the network learns" if self.learning else "on while the network acts"
            raise ValueError(
                f"Training mode of the {type(layer).__name__} {'/'.join(layer.path)} is {when}. "
                "Let the network's __call__ take `train`, and pass that on to the layer. To hold "
                "a part in one mode, make it a module that takes `train`, and call it with a "
                "constant."
            )
