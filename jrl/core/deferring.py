"""Importing a package without the slow modules that only some of its functions need."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for the module of its name, and imports that when it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and sys.modules.get(self.__name__) is self:
            raise AttributeError(name)
        _withdraw(self)
        return getattr(importlib.import_module(self.__name__), name)


@contextlib.contextmanager
def deferred(*names: str) -> Iterator[None]:
    """Within this, `import name as alias` gives a stand-in for each module not yet imported."""
    stand_ins = {name: _Deferred(name) for name in names if name not in sys.modules}
    for name, each in stand_ins.items():
        package, _, child = name.rpartition(".")
        if package in stand_ins:
            setattr(stand_ins[package], child, each)
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for each in stand_ins.values():
            _withdraw(each)


def _withdraw(stand_in: _Deferred) -> None:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
