"""What an environment's observations and actions look like."""

from jrl.spaces.converting import zeros
from jrl.spaces.definitions import Box, Discrete, MultiBinary, MultiDiscrete
from jrl.spaces.spec import Spec

__all__ = ["Box", "Discrete", "MultiBinary", "MultiDiscrete", "Spec", "zeros"]
