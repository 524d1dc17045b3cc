"""The networks of `Agent`: batch norm before each activation, and weights of unit length."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.masks import without_mask
from jrl.networks.cnn import CNNEncoderConfig
from jrl.networks.defaults import default_encoder
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.linear import Linear
from jrl.networks.modes import call
from jrl.networks.renorm import BatchRenorm
from jrl.spaces.definitions import parts

# So many steps of warm-up that it stays plain batch norm.
_NEVER = 2**31 - 1
_LAYER = "normed_"
# Where all rows are alike, as in a bandit, batch norm alone would leave every unit off for good.
_LIFT = 0.1


class Normed(nn.Module):
    """From `(obs, action or None)` to a tuple of `heads`, each `[batch, *shape]` and 0 at first.

    With no `encoder`, each picture gets convolutions, and all else is read as one vector.

    Attributes:
        spaces: Returns those of the observations.
        heads: Their shapes. The rows of one with two axes have a part in common.
    """

    spaces: Callable[[], Any]
    encoder: nn.Module | None
    widths: tuple[int, ...]
    heads: tuple[tuple[int, ...], ...]

    @nn.compact
    def __call__(self, inputs: tuple[Any, Array | None]) -> tuple[Array, ...]:
        (obs, action), spaces = inputs, self.spaces()
        if self.encoder is None:
            pairs = zip(
                parts(without_mask(spaces)), jax.tree.leaves(without_mask(obs)), strict=True
            )
            seen = [
                build_encoder(config, space)(x)
                for space, x in pairs
                if (config := _convolutions(space))
            ]
            vector = vector_of(spaces, obs)
        else:
            seen, vector = [], call(self.encoder, obs)
        vector = vector if action is None else jnp.concatenate([vector, action], axis=-1)
        if vector.shape[-1]:
            seen.append(self._norm("input_norm")(vector))
        for index, width in enumerate(self.widths):
            x = Linear(width, False, nn.initializers.lecun_normal(), name=f"{_LAYER}{index}")(*seen)
            seen = [nn.relu(self._norm(f"norm_{index}")(x) + _LIFT)]
        return tuple(_head(i, shape, seen[0]) for i, shape in enumerate(self.heads))

    def _norm(self, name: str) -> nn.Module:
        return BatchRenorm(_NEVER, name=name)


def vector_of(spaces: Any, obs: Any) -> Array:
    """Return `[batch, width]`, with all of the observations but their pictures and their mask."""
    leaves = jax.tree.leaves(without_mask(obs))
    pairs = zip(parts(without_mask(spaces)), leaves, strict=True)
    vectors = [flatten(space, x) for space, x in pairs if not _convolutions(space)]
    return jnp.concatenate([jnp.zeros((len(leaves[0]), 0), jnp.float32), *vectors], axis=-1)


def has_pictures(spaces: Any) -> bool:
    return any(map(_convolutions, parts(without_mask(spaces))))


def with_unit_weights(variables: Any) -> Any:
    """Give each hidden unit's weights the length 1.

    Batch norm hides that length. Left to grow, it would only slow learning down.
    """

    def scaled(layer: dict[str, Array]) -> dict[str, Array]:
        kernel = layer["kernel"]
        return {"kernel": kernel * jax.lax.rsqrt(jnp.square(kernel).sum(axis=-2, keepdims=True))}

    params = {k: scaled(x) if k.startswith(_LAYER) else x for k, x in variables["params"].items()}
    return variables | {"params": params}


def _convolutions(space: Any) -> CNNEncoderConfig | None:
    """Those of the default encoder, whose last is a dense layer."""
    usual = default_encoder(space)
    if not isinstance(usual, CNNEncoderConfig):
        return None
    filters = usual.cnn_filter_specifiers[:-1]
    return usual.replace(cnn_filter_specifiers=filters, cnn_kernel_initializer="he_normal")


def _head(index: int, shape: tuple[int, ...], features: Array) -> Array:
    def linear(name: str, outputs: int) -> Array:
        return Linear(outputs, kernel_init=nn.initializers.zeros, name=name)(features)

    common = linear("prediction" if index else "head", shape[-1])
    if len(shape) == 1:
        return common
    return common[:, None] + linear("output", shape[0] * shape[1]).reshape(-1, *shape)
