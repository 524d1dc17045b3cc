"""Environments: gymnax's, and any that follow its interface."""

from jrl.envs.env import Env
from jrl.envs.registry import make, names

__all__ = ["Env", "make", "names"]
