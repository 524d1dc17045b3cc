"""The chain of wrappers around another suite's env."""

import itertools
from collections.abc import Callable
from typing import Any

from jrl.core.copying import snapshot

_LINKS = "_env", "env"


def layers(env: Any) -> list[Any]:
    """Return `env` and all that it wraps, the outermost first."""
    link = _link(env)
    return [env] if link is None else [env, *layers(vars(env)[link])]


def without(env: Any, is_spare: Callable[[Any], bool]) -> Any:
    """Return a copy of `env` that lacks the spare wrappers, and has all the others."""
    kept = [layer for layer in layers(snapshot(env)) if not is_spare(layer)]
    return joined(kept)


def joined(chain: list[Any]) -> Any:
    """Put each of `chain` around the next, in place, and return the first."""
    for outer, inner in itertools.pairwise(chain):
        vars(outer)[_link(outer)] = inner
    return chain[0]


def bypassed(env: Any, method: str, called: str) -> str | None:
    """Return the name of a class in `env` whose `method` would not run if jrl calls `called`."""
    for layer in layers(env):
        owners = (cls for cls in type(layer).__mro__ if vars(cls).keys() & {method, called})
        if (owner := next(owners, None)) and called not in vars(owner):
            return owner.__name__
    return None


def check_hooks(env: Any) -> None:
    """Refuse a wrapper's `step_env` that `step` would pass by, and likewise its `reset_env`."""
    for wrapper, called in itertools.product(map(type, layers(env)[:-1]), ("step", "reset")):
        if hasattr(wrapper, f"{called}_env") and not hasattr(wrapper, called):
            raise ValueError(
                f"{wrapper.__name__} changes `{called}_env`, but hands `{called}` on to the env "
                f"inside, which never calls that. Let it change `{called}`."
            )


def check_spares(env: Any, spare: tuple[type, ...], batching: tuple[type, ...]) -> None:
    """Refuse the wrappers that cannot do without the `spare` ones, which batch or reset."""
    chain = layers(env)
    for depth, layer in enumerate(chain):
        if type(layer) in spare:
            continue
        name = type(layer).__name__
        if isinstance(layer, spare):
            raise ValueError(
                f"{name} batches or resets the env, which jrl does itself. Put what else it does "
                "into a wrapper of one env."
            )
        if batch := next((x for x in chain[depth:] if isinstance(x, batching)), None):
            raise ValueError(
                f"{name} works on the batch that {type(batch).__name__} makes, but jrl batches "
                f"envs itself. Put {name} around one env."
            )


def comes_from(env: Any, *packages: str) -> bool:
    return is_class_of(type(env), *packages)


def is_class_of(cls: type, *packages: str) -> bool:
    return any(base.__module__.partition(".")[0] in packages for base in cls.__mro__)


def _link(env: Any) -> Any:
    """Return the attribute that holds the env inside. A wrapper hands on what it lacks."""
    held = getattr(env, "__dict__", {}) if hasattr(type(env), "__getattr__") else {}
    return next((name for name in _LINKS if name in held), None)
