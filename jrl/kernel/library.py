"""Handing the compiled kernel to XLA."""

import ctypes
from collections.abc import Iterable

import jax

from jrl.kernel.build import LIBRARY

LAYER, STEP, DRAWS = "jrl_layer", "jrl_step", "jrl_draws"


def load(wanted: Iterable[str]) -> list[str]:
    """Register the handlers, and return those of the `wanted` instruction sets that the CPU has.

    XLA refuses a handler that was built for a version of its interface that it does not serve.
    """
    library = ctypes.CDLL(str(LIBRARY))
    for name in LAYER, STEP, DRAWS:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    library.jrl_supports.restype = ctypes.c_bool
    return [name for name in wanted if library.jrl_supports(name.encode())]
