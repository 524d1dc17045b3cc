"""Network configs under RLlib's names, and the Flax modules that they build."""

from jrl.networks.mlp import MLPEncoderConfig

__all__ = ["MLPEncoderConfig"]
