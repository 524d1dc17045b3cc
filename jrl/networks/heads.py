"""The networks of the algorithms: an encoder, and a head on its features."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.distributions.objects import deviations, output_size
from jrl.kernel.layers import dense
from jrl.masks import without_mask
from jrl.networks.config import Encoder, ModelConfig
from jrl.networks.defaults import DEFAULT_MLP, default_encoder
from jrl.networks.dense import DenseLayer
from jrl.networks.encoders import build_encoder
from jrl.networks.features import flatten
from jrl.networks.fully_connected import FullyConnectedNetwork
from jrl.networks.initializers import DEFAULT_KERNEL, SMALL_KERNEL
from jrl.networks.linear import Linear, precision_of
from jrl.networks.memory import is_recurrent, then
from jrl.networks.mlp import MLPConfig, MLPEncoderConfig, with_free_log_std
from jrl.networks.paired import ActorCriticEncoderConfig
from jrl.networks.residual import ResidualEncoderConfig
from jrl.networks.sde import with_sde
from jrl.spaces import Spec
from jrl.spaces.definitions import show

NOISE_SCALE = 0.5


class Headed(nn.Module):
    """An encoder and then `top(network, features)`, whose layers and params are this network's.

    With a recurrent encoder it is recurrent too.
    """

    encoder: nn.Module
    top: Callable[[nn.Module, Any], Any]

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.encoder)

    @nn.compact
    def __call__(self, obs: Any, carry: Any = None, starts: Any = None) -> Any:
        return then(self.encoder, partial(self.top, self), obs, carry, starts)


def q_head(
    _: nn.Module,
    features: Array,
    actions: int,
    dueling: bool,
    atoms: int | None = None,
    noisy: bool = False,
    hidden: tuple[int, ...] = (),
) -> Array:
    """Return values `[..., actions]`, or `[..., actions, atoms]`."""

    def stream(name: str, outputs: int) -> Array:
        x, layer = features, NoisyDense if noisy else Linear
        for index, width in enumerate(hidden):
            x = nn.relu(layer(width, name=f"{name}_hidden_{index}")(x))
        x = layer(outputs * (atoms or 1), name=name)(x)
        return x.reshape(*x.shape[:-1], outputs, atoms) if atoms else x

    q = stream("head", actions)
    if dueling:
        q += stream("value", 1) - q.mean(axis=features.ndim - 1, keepdims=True)
    return q


def actor_head(_: nn.Module, features: Array, outputs: int) -> Array:
    return Linear(outputs, name="head")(features)


def policy_head(
    network: nn.Module,
    features: Array,
    space: Any,
    free_log_std: bool,
    log_std_init: Any = None,
    use_sde: bool = False,
) -> Any:
    """Return the outputs for actions in `space`. Free deviations do not depend on the features."""
    free = deviations(space) * free_log_std
    outputs = DenseLayer("policy", output_size(space) - free, kernel_init=SMALL_KERNEL)(features)
    if use_sde:
        return with_sde(network, features, outputs, log_std_init, squashed=False)
    return with_free_log_std(network, outputs, free, log_std_init) if free else outputs


def value_head(_: nn.Module, features: Array) -> Array:
    return DenseLayer("value", 1)(features)[..., 0]


class NoisyDense(nn.Module):
    """A dense layer with learned, factorised Gaussian noise (Fortunato et al., 2018).

    It maps `[..., inputs]` to `[..., features]`. The noise is drawn from `rngs={"noise": key}`,
    and without that the layer uses its mean weights.
    """

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        inputs = x.shape[-1]
        shape, scale = (inputs, self.features), nn.initializers.constant(NOISE_SCALE / inputs**0.5)
        kernel = self.param("kernel", DEFAULT_KERNEL, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape[1:], jnp.float32)
        kernel_scale = self.param("kernel_scale", scale, shape, jnp.float32)
        bias_scale = self.param("bias_scale", scale, shape[1:], jnp.float32)
        if self.has_rng("noise"):
            noise = jax.random.normal(self.make_rng("noise"), (sum(shape),), jnp.float32)
            rows, columns = jnp.split(jnp.sign(noise) * jnp.sqrt(jnp.abs(noise)), [inputs])
            kernel += kernel_scale * jnp.outer(rows, columns)
            bias += bias_scale * columns
        return dense([x], kernel, bias, precision=precision_of(self))


class CriticNetwork(nn.Module):
    """From `(state, action)` to Q `[batch]`, for a flat joint action `[batch, width]`.

    With `quantiles`, it gives `[batch, quantiles]`. Its memory, if the encoder has any, is of the
    states alone. `dropout` is in the body, whether the network is learning or not.
    """

    encoder: nn.Module | Callable[[Any], Array]
    body: ModelConfig
    quantiles: int | None = None
    dropout: Any = None

    @property
    def recurrent(self) -> bool:
        return is_recurrent(self.encoder)

    @nn.compact
    def __call__(self, inputs: tuple[Any, Array], carry: Any = None, starts: Any = None) -> Any:
        state, action = inputs

        def head(features: Array) -> Array:
            body = self.body._with_input((features.shape[-1] + action.shape[-1],))
            features = body.build(name="body")(features, action, dropout=self.dropout)
            values = Linear(self.quantiles or 1, name="head")(features)
            return values if self.quantiles else values[..., 0]

        if not isinstance(self.encoder, nn.Module):
            return head(self.encoder(state))
        return then(self.encoder, head, state, carry, starts)


def build_critic(encoder: Encoder | None, spaces: Any) -> CriticNetwork:
    """Return the critic for states in `spaces`.

    An MLP or a residual network reads the state and the action together. Any other encoder reads
    the state alone, and the default MLP then joins its features with the action.
    """
    encoder = encoder or default_encoder(spaces)
    if isinstance(encoder, MLPConfig | ResidualEncoderConfig):
        return CriticNetwork(partial(flatten, spaces), encoder)
    return CriticNetwork(build_encoder(encoder, spaces), DEFAULT_MLP)


def build_policy_value(
    encoder: Encoder | None, spec: Spec, mlp: MLPEncoderConfig, free_log_std: bool, **noise: Any
) -> nn.Module:
    """Return the network for `spec`. A plain encoder is copied for the actor and the critic.

    `noise` has further arguments of `policy_head`.
    """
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

    def heads(network: nn.Module, sides: dict[str, Array]) -> tuple[Array, Array]:
        policy = policy_head(network, sides["actor"], spec.action, free_log_std, **noise)
        return policy, value_head(network, sides["critic"])

    return Headed(build_encoder(encoder, spaces), heads)


class _Flattened(nn.Module):
    network: FullyConnectedNetwork
    flatten: Any

    def __call__(self, obs: Any) -> tuple[Array, Array]:
        return self.network(self.flatten(obs))
