"""Checks for any algorithm: environments with known values, and a counter of compilations."""

from jrl.testing.compilations import count_compilations
from jrl.testing.probes import Chain, Choice, Endless

__all__ = ["Chain", "Choice", "Endless", "count_compilations"]
