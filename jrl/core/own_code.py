"""The code of a user's that an object reaches, and the plain values that the code reads.

It goes by what is loaded and not by files, so a comment, a docstring or a move changes nothing.
"""

import argparse
import dataclasses
import dis
import functools
import hashlib
import inspect
import itertools
import os
import re
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np

from jrl.core.compile_keys import array_content
from jrl.core.identity import name_of

_LIBRARIES = (
    "<frozen",
    *(
        os.path.join(folder, "")
        for folder in (
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            site.getusersitepackages(),
            str(Path(__file__).parents[1]),
        )
    ),
)
# A larger container gets one hash, and not one for each key.
_MOST_KEYS = 50
_DEEPEST = 60
_NEVER_RUN = "render", "__repr__", "__str__"
_FILLING = "append", "appendleft", "extend", "add", "setdefault"
# What Flax and Gymnasium keep on a module or an env for their own use.
_BOOKKEEPING = "parent", "scope", "_parent_ref", "spec", "_cached_spec", "metadata"
_CLOCK_TIME = re.compile(r"(?<![\d.])1[7-9]\d{8}[\d.]*|20\d\d\D?\d\d\D?\d\d\D\d\d\D?\d\d[\d:.\-_]*")
_NUMBERS = bool, int, float, complex, np.generic


class Reach:
    """Hashes of all that some objects reach, under names that a user would know.

    Libraries count by name only. `opened` are packages whose objects count by their attributes.
    """

    def __init__(self, objects: Mapping[str, Any], opened: tuple[str, ...] = ()) -> None:
        self._code: dict[str, set[str]] = defaultdict(set)
        self._values: dict[str, set[str]] = defaultdict(set)
        # The objects are held, so that no id is used again.
        self._seen: dict[int, Any] = {}
        self._written: set[str] = set()
        self._opened, self._depth = opened, 0
        for name, value in objects.items():
            self._note(name, value)

    @property
    def code(self) -> dict[str, str]:
        """The functions and classes. These hashes hold for one version of Python."""
        return {name: _hash(sorted(texts)) for name, texts in self._code.items()}

    @property
    def values(self) -> dict[str, str]:
        """The numbers, texts and arrays, but for the counters and logs that the code writes to."""
        kept = (name for name in self._values if self._written.isdisjoint(name.split(".")))
        return {name: _hash(sorted(self._values[name])) for name in kept}

    def _note(self, name: str, value: Any) -> None:
        self._values[name].add(self._text(name, value))

    def _text(self, name: str, value: Any) -> str:
        """Return a text for `value`. Parts that have names of their own are noted under those."""
        if (text := _plain_text(value)) is not None:
            return text
        if id(value) in self._seen or self._depth > _DEEPEST:
            return ""
        self._seen[id(value)], self._depth = value, self._depth + 1
        text, self._depth = self._open(name, value), self._depth - 1
        if isinstance(value, tuple | frozenset):  # Python may or may not share equal ones.
            del self._seen[id(value)]
        return text

    def _open(self, name: str, value: Any) -> str:
        match value:
            case functools.partial():
                self._parts(name, value.keywords)
                return self._text(name, (value.func, *value.args))
            case MethodType():
                return self._text(name, (value.__func__, value.__self__))
            case property():
                return self._text(name, (value.fget, value.fset))
            case functools.cached_property():
                return self._text(name, value.func)
            case type():
                self._class(value)
            case ModuleType():
                pass
            case FunctionType() if _is_own_file(value.__code__.co_filename):
                self._function(value)
            case _ if callable(value) and inspect.getattr_static(value, "__wrapped__", None):
                return self._text(name, value.__wrapped__)
            case FunctionType():
                # An optax transform, for one, keeps its rate and a user's schedule here.
                self._parts(name, _closure(value))
            case Mapping():
                return self._parts(name, value)
            case set() | frozenset():
                return _hash(sorted(self._text(name, item) for item in value))
            case tuple() | list():
                return _hash([self._text(name, item) for item in value])
            case _:
                self._class(type(value))
                self._parts(name, self._attributes(value))
                return ""
        return name_of(value) if callable(value) else ""

    def _parts(self, name: str, parts: Mapping[Any, Any]) -> str:
        if len(parts) > _MOST_KEYS or not all(isinstance(key, str) for key in parts):
            return _hash(sorted(self._text(name, item) for item in parts.items()))
        for key in sorted(parts):
            self._note(f"{name}.{key}", parts[key])
        return _hash(sorted(parts))

    def _attributes(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        if dataclasses.is_dataclass(value):
            found = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
        elif (
            _is_own(cls)
            or isinstance(value, argparse.Namespace | SimpleNamespace)
            or cls.__module__.partition(".")[0] in self._opened
            or (hasattr(cls, "reset") and hasattr(cls, "step"))
        ):
            found = getattr(value, "__dict__", {})
        else:
            return {}
        return {key: item for key, item in found.items() if key not in _BOOKKEEPING}

    def _class(self, cls: type) -> None:
        for base in filter(_is_own, cls.__mro__):
            members = {key: x for key, x in vars(base).items() if _counts(key, x)}
            self._code[base.__name__].add(str([x.__name__ for x in base.__bases__]))
            self._code[base.__name__].update(members)
            for key, member in members.items():
                self._note(f"{base.__name__}.{key}", member)

    def _function(self, function: FunctionType) -> None:
        name = function.__qualname__.replace(".<locals>", "")
        self._code[name].add(_code_text(function.__code__))
        self._note(f"{name}.defaults", (function.__defaults__, function.__kwdefaults__))
        scope = function.__globals__ | _closure(function)
        for code in _nested(function.__code__):
            steps = _steps(code)
            for index, (step, after) in enumerate(itertools.pairwise(steps)):
                is_filled = after.argval in _FILLING and step.opcode not in dis.haslocal
                if step.opname == "STORE_GLOBAL" or is_filled:
                    self._written.add(str(step.argval))
                elif step.opname == "STORE_DEREF" and step.argval in code.co_freevars:
                    self._written.add(step.argval)
                elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                    is_local = step.opname == "LOAD_DEREF"
                    if step.argval in (function.__code__.co_freevars if is_local else scope):
                        self._read(step.argval, scope.get(step.argval), steps[index + 1 :])
                elif step.opname == "IMPORT_NAME" and step.argval in sys.modules:
                    self._read_module(sys.modules[step.argval], code)

    def _read(self, name: str, value: Any, steps: list[dis.Instruction]) -> None:
        """Note `args.size` or `config["size"]` where the code says so, and not the whole."""
        while len(steps) > 1:
            (step, after), key = steps[:2], steps[0].argval
            if step.opname == "STORE_ATTR" or (step.opname == "COPY" and "ATTR" in after.opname):
                self._written.add(key if step.opname == "STORE_ATTR" else after.argval)
                return
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and key in self._readable(value):
                value, steps = self._readable(value)[key], steps[1:]
            elif _is_lookup(step, after) and isinstance(value, dict) and key in value:
                value, steps = value[key], steps[2:]
            else:
                break
            name = f"{name}.{key}"
        self._note(name, value)

    def _readable(self, value: Any) -> Mapping[str, Any]:
        if isinstance(value, ModuleType):
            return vars(value) if _is_own_module(value.__name__) else {}
        return {} if isinstance(value, type) else self._attributes(value)

    def _read_module(self, module: ModuleType, code: CodeType) -> None:
        for name in sorted(self._readable(module).keys() & code.co_names):
            self._note(name, vars(module)[name])


def _plain_text(value: Any) -> str | None:
    """Paths and clock times name a run's logs, and differ from call to call."""
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isabs(value)):
        return "a path"
    if isinstance(value, str | float | int):
        value = float(value) if isinstance(value, float) else value
        return _CLOCK_TIME.sub("", repr(value))
    if isinstance(value, (type(None), bytes, range, np.dtype, *_NUMBERS)):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return ""
    if isinstance(value, np.ndarray | jax.Array) and not isinstance(value, jax.core.Tracer):
        return repr(array_content(value))
    if isinstance(value, np.random.RandomState):
        return repr(value.get_state(legacy=False)["state"])
    return None


def _counts(key: str, member: Any) -> bool:
    """Whether a class's member is the user's, and may play a part in training."""
    if key in _NEVER_RUN or key in _BOOKKEEPING:
        return False
    if isinstance(member, FunctionType):
        file = inspect.unwrap(member).__code__.co_filename
        return (
            _is_own_file(file) and inspect.unwrap(member).__qualname__.count("__create_fn__") == 0
        )
    return not key.startswith(("__", "_abc_"))


def _is_lookup(step: dis.Instruction, after: dis.Instruction) -> bool:
    is_subscript = after.opname == "BINARY_SUBSCR" or after.argrepr == "[]"
    return step.opname == "LOAD_CONST" and isinstance(step.argval, str) and is_subscript


def _is_own(cls: type) -> bool:
    return _is_own_module(cls.__module__) or any(
        isinstance(x, FunctionType) and x.__globals__.get("__name__") is None
        for x in vars(cls).values()
    )


@functools.cache
def _is_own_module(name: str) -> bool:
    if name == "__main__":
        return True
    package = str(name).partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    file = file or getattr(sys.modules.get(package), "__file__", None)
    return _is_own_file(file) if file else package not in sys.stdlib_module_names


def _is_own_file(file: str) -> bool:
    return not file.startswith(_LIBRARIES)


def _closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != type(cell)():  # An empty cell has no contents to ask for.
            found[name] = cell.cell_contents
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _steps(code: CodeType) -> list[dis.Instruction]:
    """Return the instructions, less those that only follow the layout or a class's docstring."""
    steps = [x for x in dis.get_instructions(code) if x.opname not in ("NOP", "EXTENDED_ARG")]
    notes = "__doc__", "__firstlineno__"
    stores = {i for i, x in enumerate(steps) if x.opname == "STORE_NAME" and x.argval in notes}
    return [x for i, x in enumerate(steps) if i not in stores and i + 1 not in stores]


def _code_text(code: CodeType) -> str:
    steps = _steps(code)
    offsets = [step.offset for step in steps]

    def text(step: dis.Instruction) -> Any:
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            return int(np.searchsorted(offsets, value))
        if isinstance(value, CodeType):
            return _code_text(value)
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        return step.arg if step.opcode in dis.haslocal else value

    return _hash([(step.opname.removeprefix("INSTRUMENTED_"), text(step)) for step in steps])


def _hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
