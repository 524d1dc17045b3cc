"""Environments: gymnax's, and any that follow its interface."""

from jrl.envs.env import Env, Step
from jrl.envs.registry import make, names

__all__ = ["Env", "Step", "make", "names"]
