"""Environments: gymnax's, and any that follow its interface."""

import importlib
from typing import Any

from jrl.envs.env import Env, Step
from jrl.envs.making import make
from jrl.envs.registry import names

__all__ = ["Env", "Step", "make", "names"]


def __getattr__(name: str) -> Any:
    # It imports gymnax, which starts the JAX backend.
    if name == "kuhn_poker":
        return importlib.import_module("jrl.envs.kuhn_poker")
    raise AttributeError(f"module 'jrl.envs' has no attribute {name!r}")
