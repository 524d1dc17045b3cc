"""A JAX function of one row as an ONNX model of any number of rows.

The function is traced with plain shapes. Each rule writes one JAX primitive for tensors that have
the batch as one more, leading axis, so no row can depend on another or on the batch's size.
"""

from jrl.storage.onnx.model import serialized

__all__ = ["serialized"]
