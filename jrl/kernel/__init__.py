"""Layers at full speed: jrl's own CPU kernel, and the fastest forms for XLA where it is absent."""

from jrl.kernel.library import Status, status

__all__ = ["Status", "status"]
