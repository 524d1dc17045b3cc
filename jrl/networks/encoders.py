"""From an environment's observations to features."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array

from jrl.core.compile_keys import Static
from jrl.masks import without_mask
from jrl.networks.config import Encoder, ModelConfig, as_input, build, fit
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.fully_connected import FullyConnectedNetwork
from jrl.networks.memory import is_recurrent, then
from jrl.networks.mlp import MLPEncoderConfig
from jrl.networks.modes import call
from jrl.networks.paired import ActorCriticEncoderConfig
from jrl.spaces import zeros
from jrl.spaces.converting import as_spaces
from jrl.spaces.definitions import Space, map_spaces


def build_encoder(
    encoder: Encoder | None, spaces: Any, mlp: MLPEncoderConfig = DEFAULT_MLP
) -> nn.Module:
    """Return a module from observations `[batch, ...]` in `spaces` to features `[batch, width]`.

    `encoder` is a config, a Flax module, or None for the default, which is `mlp` for vectors. A
    Flax module sees the observation as it is, less any action mask. A config's network sees
    floats: one-hot for indices, and pixels scaled to 0..1.
    """
    spaces = without_mask(as_spaces(spaces, observed=True))
    return Features(Static(fit(encoder or default_encoder(spaces, mlp), spaces)), lambda: spaces)


def init_params(network: nn.Module, key: Array, spaces: Any) -> Any:
    """Return the variables of a network that reads `spaces`: its params, and any other state."""
    variables = network.init(key, zeros(spaces, *[2] * (1 + is_recurrent(network))), method=call)
    # What `sow` collects is a tuple that grows with each call, and is no state.
    return {
        name: collection
        for name, collection in variables.items()
        if name == "params" or tuple not in map(type, flatten_dict(collection).values())
    }


def reads_floats(encoder: Encoder | None) -> bool:
    """Whether observations reach the network as floats, and not a user's module as they are."""
    for field in "base_encoder_config", "tokenizer_config":
        if isinstance(encoder, ModelConfig) and hasattr(encoder, field):
            return reads_floats(getattr(encoder, field))
    return isinstance(encoder, ModelConfig | FullyConnectedNetwork | None)


class Features(nn.Module):
    """An encoder between an environment and a head."""

    # Both are wrapped because Flax would adopt a module, and freeze a dict, that it found here.
    encoder: Static[Any]
    spaces: Any

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.encoder.value)

    def setup(self) -> None:
        self.network = build(self.encoder.value)
        # Keeps this adapter out of the params' paths.
        nn.share_scope(self, self.network)

    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        encoder = self.encoder.value
        leading = jax.tree.leaves(obs)[0].shape[: 1 + self.recurrent]

        def check(space: Space, x: Array) -> None:
            # Further leading axes would be flattened into the features without a word.
            if x.ndim > len(leading) + len(space.shape):
                raise ValueError(
                    f"The encoder takes a batch of {space.shape}, but was given shape {x.shape}. "
                    "Use jax.vmap for a further axis."
                )

        def vectors(features: Any) -> Array:
            if not isinstance(features, jax.Array) or features.shape[: len(leading)] != leading:
                raise ValueError(
                    f"The encoder must return features [batch, ...], but for a batch of {leading} "
                    f"it returned {jax.tree.map(jnp.shape, features)}."
                )
            return features.reshape(*leading, -1)

        def both(sides: dict[str, Any]) -> dict[str, Array]:
            return {side: vectors(features) for side, features in sides.items()}

        head = both if isinstance(encoder, ActorCriticEncoderConfig) else vectors
        obs = without_mask(obs)
        map_spaces(check, self.spaces(), obs)
        x = as_input(encoder, self.spaces(), obs)
        if not self.recurrent:
            return then(self.network, head, x, None, None)
        starts = jnp.zeros(leading, bool) if starts is None else starts
        features, carry = then(self.network, head, x, carry, starts)
        if any(jnp.shape(leaf)[:1] != leading[:1] for leaf in jax.tree.leaves(carry)):
            raise ValueError(
                f"The encoder's carry must have the batch as its first axis, but for a batch of "
                f"{leading[0]} it is {jax.tree.map(jnp.shape, carry)}."
            )
        return features, carry
