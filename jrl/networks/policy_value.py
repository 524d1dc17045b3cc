"""The network of the on-policy actor-critics."""

from functools import partial
from typing import Any

import flax.linen as nn
from jax import Array

from jrl.distributions.objects import deviations, output_size
from jrl.masks import without_mask
from jrl.networks.config import Encoder
from jrl.networks.defaults import default_encoder
from jrl.networks.dense import DenseLayer
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.fully_connected import FullyConnectedNetwork
from jrl.networks.initializers import SMALL_KERNEL
from jrl.networks.memory import OnEncoder, then
from jrl.networks.mlp import MLPEncoderConfig, with_free_log_std
from jrl.networks.paired import ActorCriticEncoderConfig
from jrl.spaces import Spec
from jrl.spaces.definitions import show


class PolicyValueNetwork(OnEncoder):
    """From observations to `(outputs, value)`. The last `free` outputs do not depend on them."""

    outputs: int
    free: int

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        def heads(features: dict[str, Array]) -> tuple[Array, Array]:
            return _policy(self, features["actor"]), _value(features["critic"])

        return then(self.encoder, heads, obs, carry, starts)


class PolicyNetwork(PolicyValueNetwork):
    """The policy's side alone, on a plain encoder."""

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        return then(self.encoder, partial(_policy, self), obs, carry, starts)


class ValueNetwork(OnEncoder):
    """The value's side alone, on a plain encoder."""

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        return then(self.encoder, _value, obs, carry, starts)


def _policy(network: PolicyValueNetwork, features: Array) -> Array:
    free = network.free
    outputs = DenseLayer("policy", network.outputs - free, kernel_init=SMALL_KERNEL)(features)
    return with_free_log_std(network, outputs, free) if free else outputs


def _value(features: Array) -> Array:
    return DenseLayer("value", 1)(features)[..., 0]


def build_policy_value(
    encoder: Encoder | None, spec: Spec, mlp: MLPEncoderConfig, free_log_std: bool
) -> nn.Module:
    """Return the network for `spec`. A plain encoder is copied for the actor and the critic."""
    spaces = without_mask(spec.observation)
    outputs, free = output_size(spec.action), deviations(spec.action)
    if isinstance(encoder, FullyConnectedNetwork):
        if encoder.num_outputs not in (None, outputs):
            raise ValueError(
                f"num_outputs is {encoder.num_outputs}, but the actions {show(spec.action)} need "
                f"{outputs}. Leave it out to have it filled in."
            )
        if encoder.free_log_std and 0 < 2 * free < outputs:
            raise ValueError(
                "A FullyConnectedNetwork's free_log_std takes half its outputs, which does not "
                f"fit the mixed actions {show(spec.action)}. Turn it off, or use an encoder config."
            )
        whole = encoder.clone(num_outputs=outputs, free_log_std=encoder.free_log_std and free > 0)
        return _Flattened(whole, lambda obs: flatten(spaces, without_mask(obs)))
    if not isinstance(encoder, ActorCriticEncoderConfig):
        base = encoder or default_encoder(spaces, mlp)
        encoder = ActorCriticEncoderConfig(base_encoder_config=base, shared=False)
    if encoder.inference_only:
        raise ValueError("inference_only leaves out the critic, which training needs.")
    return PolicyValueNetwork(build_encoder(encoder, spaces), outputs, free * free_log_std)


class _Flattened(nn.Module):
    network: FullyConnectedNetwork
    flatten: Any

    def __call__(self, obs: Any) -> tuple[Array, Array]:
        return self.network(self.flatten(obs))
