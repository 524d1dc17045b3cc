"""Compare static values by content, so that equal configs share one compilation.

JAX keys its compilation cache on `==` and `hash`. Two `gymnax.make` results, two equal
`partial`s and two `orthogonal()` calls all compare unequal, and lists do not hash.

These keys live in one process and are never stored. What is stored comes from `identity`.
"""

import dataclasses
import dis
import functools
import hashlib
from collections.abc import Hashable, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Generic, TypeVar

import jax
import numpy as np

T = TypeVar("T")

_SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype)


class Static(Generic[T]):
    """A value that hashes and compares by the content it had when it was wrapped.

    `edition` stands for what the content does not show, such as the helpers that its code calls.
    `note` rides along and plays no part in comparing, so it must not affect what is traced.
    """

    def __init__(self, value: T, edition: Any = None, note: Any = None) -> None:
        self.value, self.edition, self.note = value, edition, note
        self._content = fingerprint((value, edition))
        self._hash = hash(self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return Static, (self.value, self.edition, self.note)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._content == other._content

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return repr(self.value)


def signature(inputs: Any) -> Hashable:
    """Return what two pytrees of inputs have in common if they share a compilation."""
    leaves, structure = jax.tree.flatten(inputs)
    return structure, tuple((x.shape, x.dtype) for x in leaves)


class _Identity:
    """Compares with `is`, and keeps its object alive so that the id is not reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def fingerprint(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Return a hashable that is equal for two values only if they trace to the same program."""
    if isinstance(value, (*_SCALARS, _Identity)):
        return type(value), value
    if id(value) in parents:
        return "cycle", parents.index(id(value))
    if isinstance(value, type | ModuleType | jax.core.Tracer):
        return _Identity(value)
    if isinstance(value, np.ndarray | jax.Array):
        return "array", array_content(value)
    parts = _parts(value)
    if parts is None:
        return _Identity(value)
    return type(value), tuple(fingerprint(part, (*parents, id(value))) for part in parts)


def array_content(array: Any) -> tuple[Any, tuple[int, ...], bytes]:
    """Return an array's dtype and shape, and the SHA-256 of its bytes."""
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            array = jax.random.key_data(array)
    return array.dtype, array.shape, hashlib.sha256(np.asarray(array).tobytes()).digest()


def _parts(value: Any) -> list[Any] | None:
    """Return what `value` is made of, or None where only its identity can be trusted."""
    if isinstance(value, Static):
        return [value.value, value.edition]
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, functools.partial):
        return [value.func, value.args, sorted(value.keywords.items())]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if hasattr(value, "__dict__") and not callable(value):
        return [vars(value)]
    return None


def _function_parts(function: FunctionType) -> list[Any]:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    # A list or dict in a closure is a log or a cache: its content changes as the function runs.
    closure = [_Identity(x) if isinstance(x, list | dict) else x for x in closure]
    # A notebook's function may read a global number that has been edited since the last call.
    names = (function.__globals__.get(name) for name in global_names(function.__code__))
    constants = [value for value in names if isinstance(value, _SCALARS)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, constants]


@functools.lru_cache(1024)
def global_names(code: CodeType) -> list[str]:
    """Return the names of the globals that `code` reads."""
    # `co_names` has attribute names too, which any variable of a notebook may share.
    return sorted({op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"})
