"""Names for a user's objects that are the same in every process and in every release.

Checkpoints hold these digests, so the text behind one must never change. That is why it has a walk
of its own, while `compile_keys` is free to follow whatever JAX needs.
"""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from jrl.core.compile_keys import Static, array_content, global_names

LATER_FIELD = {"identity": False}
"""The metadata of a field that a dataclass of jrl's gained after its digest was first stored."""

_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype)


def digest(value: Any) -> str:
    """Return a short text that stands for `value`. Code counts by its name only."""
    return hashlib.sha256(_text(value, ()).encode()).hexdigest()[:12]


def program_digest(function: Callable[..., Any], *arguments: Any) -> str:
    """Return a hash of what `function` computes, which holds for one version of JAX."""
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cpu",))
    return hashlib.sha256(lowered.as_text().encode()).hexdigest()


def code_digest(function: Any) -> str:
    """Return a hash of the Python code of a function or class, and of those that it names.

    It holds for one version of Python.
    """

    def text(x: Any) -> Any:
        if isinstance(x, type):
            return [text(each.__code__) for each in vars(x).values() if inspect.isfunction(each)]
        if isinstance(x, CodeType):
            return [x.co_code.hex(), x.co_names, *map(text, x.co_consts)]
        return [text(x.__code__), x.__defaults__] if inspect.isfunction(x) else x

    found = inspect.getclosurevars(function) if inspect.isfunction(function) else None
    named = [*found.globals.values(), *found.nonlocals.values()] if found else []
    return digest(
        [text(x) for x in (function, *named) if inspect.isfunction(x) or isinstance(x, type)]
    )


def name_of(value: Any) -> str:
    """Return the name of a function or a class, or of the class of anything else."""
    if isinstance(value, CodeType):
        return value.co_name
    return str(getattr(value, "__name__", type(value).__name__))


class _Verbatim(str):
    """A part whose text is already known."""


def _text(value: Any, parents: tuple[int, ...]) -> str:
    if isinstance(value, _Verbatim):
        return value
    if isinstance(value, _SCALARS):
        return _group([type(value).__name__, repr(value)])
    if id(value) in parents:
        return _group(["'cycle'", str(parents.index(id(value)))])
    if isinstance(value, type | ModuleType | jax.core.Tracer):
        return name_of(value)
    if isinstance(value, np.ndarray | jax.Array):
        dtype, shape, content = array_content(value)
        return _group([repr(dtype), _group(map(str, shape)), repr(content)])
    if (parts := _parts(value)) is None:
        return name_of(value)
    texts = (_text(part, (*parents, id(value))) for part in parts)
    return _group([type(value).__name__, _group(texts)])


def _group(texts: Iterable[str]) -> str:
    return f"({','.join(texts)})"


def _parts(value: Any) -> Iterable[Any] | None:
    match value:
        case Static():
            return value.value, value.edition
        case tuple() | list():
            return value
        case Mapping():
            return list(value.items())
        case functools.partial():
            return value.func, value.args, sorted(value.keywords.items())
        case MethodType():
            return value.__func__, value.__self__
        case FunctionType():
            closure = [_in_closure(cell.cell_contents) for cell in value.__closure__ or ()]
            read = map(value.__globals__.get, global_names(value.__code__))
            constants = [x for x in read if isinstance(x, _SCALARS)]
            return value.__code__, value.__defaults__, value.__kwdefaults__, closure, constants
    if dataclasses.is_dataclass(value):
        fields = (f for f in dataclasses.fields(value) if f.metadata.get("identity", True))
        return [getattr(value, field.name, None) for field in fields]
    if hasattr(type(value), "_jrl_identity"):
        return [value._jrl_identity()]
    return [vars(value)] if hasattr(value, "__dict__") and not callable(value) else None


def _in_closure(value: Any) -> Any:
    # A list or dict there is a log or a cache: its content changes as the function runs.
    return _Verbatim(f"(_Identity,{name_of(value)})") if isinstance(value, list | dict) else value
