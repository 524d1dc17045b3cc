"""Whether the kernel is in use, and with which instruction set."""

import functools
import os
import threading
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jrl.core.inputs import match_name
from jrl.kernel import library
from jrl.kernel.formulas import Layer
from jrl.kernel.passes import Pass

# "portable" is never chosen unasked, since it has not been shown to beat XLA on any CPU.
FAST = "avx512", "avx2"
SETS = *FAST, "portable"
# The kernel joins JAX through interfaces that change without notice. This is the last one tried.
IS_KNOWN_JAX = jax.__version_info__[:2] <= (0, 12)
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


def serving(*arrays: Any) -> str | None:
    """Return the instruction set, if the kernel is in use and can take these. None is skipped."""
    given = [x for x in arrays if x is not None]
    are_floats = all(getattr(x, "dtype", None) == jnp.float32 for x in given)
    has_sizes = are_floats and all(isinstance(n, int) and n for x in given for n in x.shape)
    return status().instructions if has_sizes else None


@functools.cache
def _status(wish: str) -> Status:
    wish = match_name(wish, ("auto", "off", *SETS), "JRL_KERNEL")
    if wish == "off":
        return Status(None, "JRL_KERNEL is off")
    # This also starts the backend, so that XLA judges the handlers now, and not as it starts.
    if jax.default_backend() != "cpu":
        return Status(None, f"the device is a {jax.default_backend().upper()}")
    if not library.LIBRARY.exists():
        return Status(None, f"the kernel is not built. {_REMEDY}")
    wanted = FAST if wish == "auto" else (wish,)
    try:
        usable = library.load(wanted)
    except (AttributeError, OSError, RuntimeError) as error:
        return Status(None, f"the kernel does not load here ({error}). {_REMEDY}")
    if not usable:
        return Status(None, f"this CPU has no {' or '.join(wanted)}")
    return Status(usable[0]) if IS_KNOWN_JAX else _tried(usable[0])


def _tried(instructions: str) -> Status:
    layer = Pass(instructions, Layer("dense", "relu"))
    gradient = jax.grad(lambda x: jax.vmap(layer)(x, x, x)[0].sum())
    try:
        jax.jit(gradient).lower(jax.ShapeDtypeStruct((2, 1, 1), jnp.float32)).compile()
    except Exception as error:
        return Status(None, f"the kernel does not work with JAX {jax.__version__} ({error})")
    return Status(instructions)
