"""What an environment's observations and actions look like."""

from jrl.spaces.definitions import Box, Discrete, MultiBinary, MultiDiscrete, zeros
from jrl.spaces.spec import Spec

__all__ = ["Box", "Discrete", "MultiBinary", "MultiDiscrete", "Spec", "zeros"]
