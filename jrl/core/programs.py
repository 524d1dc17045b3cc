"""Compiled programs that do not pile up, and JAX's settings on other threads."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

# A run's programs hold a thousand memory maps or two, and Linux aborts a process that has 65,530.
KEPT = 12


def shelved(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """Like `jax.jit`, but only the latest programs are kept. Keyword arguments are static."""

    @functools.lru_cache(KEPT)
    def program(static: Any, shapes: Hashable) -> Any:
        # A function of its own, since compiled code lives as long as that does.
        return jax.jit(functools.partial(function, **dict(static)), **options)

    @functools.wraps(function)
    def call(*arguments: Any, **static: Hashable) -> T:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = structure, tuple((np.shape(x), getattr(x, "dtype", None)) for x in leaves)
        return program(tuple(static.items()), shapes)(*arguments)

    return call


def is_traced(*inputs: Any) -> bool:
    """Whether this call is under `jit`, or any of `inputs` under `vmap` or `grad`."""
    # Unlike arithmetic, this compiles nothing outside of `jit`.
    return holds_tracers((jax.device_put(0), inputs))


def holds_tracers(tree: Any) -> bool:
    """Whether any leaf's value is not known yet."""
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def with_present_settings(function: Callable[..., T]) -> Callable[..., T]:
    """Return `function` for another thread, under what `with jax.enable_x64()` and its like set."""
    settings = dict(jax.config.values)

    def call(*arguments: Any) -> T:
        with _applied(settings):
            return function(*arguments)

    return call


@contextlib.contextmanager
def _applied(settings: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in jax.config.values.items():
            manager = getattr(jax, name.removeprefix("jax_"), None)
            if manager is not None and settings.get(name, value) != value:
                stack.enter_context(manager(settings[name]))
        yield
