"""What an environment's observations and actions look like."""

from jrl.spaces.definitions import Box, Discrete, Spec, zeros

__all__ = ["Box", "Discrete", "Spec", "zeros"]
