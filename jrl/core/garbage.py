"""Sparing the garbage collector its searches through new objects that will last."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def collected_later() -> Iterator[None]:
    """Within this, cycles are not collected. Afterwards the collector is as it was."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def imported(name: str) -> ModuleType:
    """Import a module, with no search for cycles among the objects that this makes."""
    is_new = name not in sys.modules
    with collected_later():
        module = importlib.import_module(name)
        # This makes all objects old without a look at them, but would thaw any that were frozen.
        if is_new and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
    return module
