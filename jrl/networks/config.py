"""What all network configs share."""

from typing import Self

import flax.linen as nn
from jax import Array

from jrl.settings import Settings, Size, setting

Dims = tuple[Size, ...]


class ModelConfig(Settings):
    """A frozen, hashable description of a network."""

    input_dims: Dims | None = setting(None, "Shape of one input. An algorithm fills it in.")
    always_check_shapes: bool = setting(
        False, "Accepted for RLlib's sake. Shapes are always checked, at no cost under jit."
    )

    @property
    def output_dims(self) -> tuple[int, ...]:
        """The shape of one output, without batch axes."""
        raise NotImplementedError

    def build(self, name: str | None = None) -> nn.Module:
        """Return the Flax module. It accepts any leading batch axes."""
        raise NotImplementedError

    def with_input(self, dims: tuple[int, ...]) -> Self:
        """Fill in `input_dims`, or check the one that was given."""
        if self.input_dims not in (None, dims):
            raise ValueError(
                f"{type(self).__name__} has input_dims {self.input_dims}, but its input has shape "
                f"{dims}. Leave input_dims out to have it filled in."
            )
        return self.replace(input_dims=dims)

    def check_rank(self, rank: int) -> None:
        """Refuse an `input_dims` with another number of axes."""
        if self.input_dims is not None and len(self.input_dims) != rank:
            raise ValueError(
                f"{type(self).__name__} needs input_dims of length {rank}, not {self.input_dims}."
            )

    def check_input(self, x: Array) -> None:
        """Refuse an input whose last axes are not `input_dims`."""
        if self.input_dims is not None and x.shape[-len(self.input_dims) :] != self.input_dims:
            raise ValueError(
                f"{type(self).__name__} has input_dims {self.input_dims}, "
                f"but was given shape {x.shape}."
            )
