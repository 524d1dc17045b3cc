"""Layers at full speed: jrl's own CPU kernel, and the fastest forms for XLA where it is absent."""

from jrl.kernel.choice import Status, status

__all__ = ["Status", "status"]
