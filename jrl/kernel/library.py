"""Loading the compiled kernel, and choosing its instruction set."""

import ctypes
import functools
import os
import threading
from typing import NamedTuple

import jax

from jrl.core.inputs import match_name
from jrl.kernel.build import LIBRARY

TARGET = "jrl_layer"
DRAWS = "jrl_draws"
# "portable" is never chosen unasked, since it has not been shown to beat XLA on any CPU.
FAST = "avx512", "avx2"
SETS = *FAST, "portable"
_REMEDY = "With a C++17 compiler, run `jrl kernel --build`"
_LOADING = threading.Lock()


class Status(NamedTuple):
    """The instruction set in use, or None with the reason why XLA computes every layer."""

    instructions: str | None
    reason: str = ""

    def __str__(self) -> str:
        if self.instructions:
            return f"Layers run on jrl's CPU kernel, with {self.instructions} instructions."
        return f"Layers run on XLA, since {self.reason}."


def status() -> Status:
    """Tell whether jrl's networks run on its CPU kernel. `JRL_KERNEL` may name a set, or `off`."""
    with _LOADING:
        return _status(os.environ.get("JRL_KERNEL") or "auto")


@functools.cache
def _status(wish: str) -> Status:
    wish = match_name(wish, ("auto", "off", *SETS), "JRL_KERNEL")
    if wish == "off":
        return Status(None, "JRL_KERNEL is off")
    # This also starts the backend, so that XLA judges the handler now, and not as it starts.
    if jax.default_backend() != "cpu":
        return Status(None, f"the device is a {jax.default_backend().upper()}")
    if not LIBRARY.exists():
        return Status(None, f"the kernel is not built. {_REMEDY}")
    try:
        library = ctypes.CDLL(str(LIBRARY))
        for name in TARGET, DRAWS:
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    except (AttributeError, OSError, RuntimeError) as error:
        return Status(None, f"the kernel does not load here ({error}). {_REMEDY}")
    library.jrl_supports.restype = ctypes.c_bool
    wanted = FAST if wish == "auto" else (wish,)
    usable = [name for name in wanted if library.jrl_supports(name.encode())]
    return Status(usable[0]) if usable else Status(None, f"this CPU has no {' or '.join(wanted)}")
