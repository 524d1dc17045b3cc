"""Checks for any algorithm: environments with known values, and the contract that all keep."""

from jrl.testing.compilations import count_compilations
from jrl.testing.contract import check_contract
from jrl.testing.probes import Chain, Choice, Endless

__all__ = ["Chain", "Choice", "Endless", "check_contract", "count_compilations"]
