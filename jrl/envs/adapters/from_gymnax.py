"""gymnax's environments, by name and through its public interface.

gymnax starts the JAX backend, which `jax.distributed` must come before, so it is imported late.
"""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import jax

from jrl.core.deferring import deferred
from jrl.core.garbage import imported

# Their observations tell the time, so nothing follows the last step. gymnax calls it a truncation.
_FINITE_HORIZON = frozenset(
    {
        "BernoulliBandit-misc",
        "DiscountingChain-bsuite",
        "GaussianBandit-misc",
        "MetaMaze-misc",
        "PointRobot-misc",
    }
)
# These would take most of the time of gymnax's import.
_FOR_DRAWING = "seaborn", "matplotlib", "matplotlib.colors", "matplotlib.pyplot"


def has_finite_horizon(env: Any) -> bool:
    """Whether `env` is one of those tasks, a subclass of one or a wrapper around one."""
    bases = (cls.__name__ for cls in type(env).__mro__ if cls.__module__.startswith("gymnax."))
    classes = {name.partition("-")[0] for name in _FINITE_HORIZON}
    return getattr(env, "name", None) in _FINITE_HORIZON or not classes.isdisjoint(bases)


def names() -> list[str]:
    """Return gymnax's own names, and those added with `gymnax.register`."""
    return list(_gymnax().registered_envs)


@functools.cache
def example(name: str) -> Any:
    """Return the env that `name` makes with no arguments, or None if it needs some."""
    try:
        with jax.ensure_compile_time_eval():
            return _gymnax().make(name)[0]
    except TypeError:
        return None


def construct(name: str, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the env, and those of `arguments` that its factory takes."""
    named = _parameters(name)
    taken = {key: x for key, x in arguments.items() if key in named or takes_any(name)}
    return _gymnax().make(name, **taken)[0], taken


def takes_any(name: str) -> bool:
    """Whether the factory of `name` has `**keywords`."""
    return any(each.kind is each.VAR_KEYWORD for each in _parameters(name).values())


def _parameters(name: str) -> Mapping[str, inspect.Parameter]:
    # gymnax has no public way to a registered factory.
    return inspect.signature(_gymnax().registration._registry[name]).parameters


def _gymnax() -> Any:
    # Inside `jit`, its constants would become tracers that outlive their trace.
    with jax.ensure_compile_time_eval(), deferred(*_FOR_DRAWING):
        return imported("gymnax")
