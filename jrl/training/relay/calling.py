"""A Python function that a compiled loop calls on a CPU, with the addresses of its arrays.

JAX's own callbacks keep a program out of the compilation cache. This one is a plain target of
XLA's foreign function interface, so the structures here are the beginnings of those in its
`c_api.h`. XLA refuses a target whose version it does not serve, and then never calls it.
"""

import ctypes
import threading
from collections.abc import Callable
from ctypes import POINTER, Structure, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import jax

_VERSION = 0, 3
_METADATA = 1
_HEAD = ("size", c_size_t), ("extension", c_void_p)

# XLA may call a target for as long as the process lives.
_targets: list[Any] = []
_thread = threading.local()


class _Buffer(Structure):
    _fields_ = *_HEAD, ("dtype", c_int), ("data", c_void_p)


class _Buffers(Structure):
    _fields_ = *_HEAD, ("count", c_int64), ("types", c_void_p), ("each", POINTER(POINTER(_Buffer)))


class _Version(Structure):
    _fields_ = *_HEAD, ("major", c_int), ("minor", c_int)


class _Metadata(Structure):
    _fields_ = ("size", c_size_t), ("version", _Version)


class _Extension(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("type", c_int),
        ("next", c_void_p),
        ("metadata", POINTER(_Metadata)),
    )


class _Frame(Structure):
    _fields_ = (
        *_HEAD,
        ("api", c_void_p),
        ("context", c_void_p),
        ("stage", c_int),
        ("inputs", _Buffers),
        ("outputs", _Buffers),
    )


def register(name: str, function: Callable[[list[int], list[int]], None]) -> bool:
    """Let `jax.ffi.ffi_call(name, ...)` call `function(inputs, outputs)`, if XLA agrees.

    The function runs on one of XLA's threads, and must not raise or use JAX.
    """

    @ctypes.CFUNCTYPE(c_void_p, c_void_p)
    def target(address: int) -> None:
        frame = _Frame.from_address(address)
        asked = frame.extension and _Extension.from_address(frame.extension)
        if asked and asked.type == _METADATA:
            version = asked.metadata[0].version
            version.size, version.major, version.minor = ctypes.sizeof(_Version), *_VERSION
        else:
            _keep_thread_state()
            function(_addresses(frame.inputs), _addresses(frame.outputs))

    _targets.append(target)
    # A refusal before the backend has begun would be put off, and then keep it from starting.
    jax.devices("cpu")
    try:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(target), platform="cpu")
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _keep_thread_state() -> None:
    """Python would make and free a state for XLA's thread at each call, which maps memory."""
    if not hasattr(_thread, "state"):
        _thread.state = ctypes.pythonapi.PyGILState_Ensure()


def _addresses(buffers: _Buffers) -> list[int]:
    return [each[0].data for each in buffers.each[: buffers.count]]
