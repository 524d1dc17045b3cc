"""One group's actor: its network, and the ways in which its outputs become an action."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jrl import distributions
from jrl.masks import action_mask, masked_argmax
from jrl.updates import Sample

LOG_STD_RANGE = (-5.0, 2.0)
# With discrete actions, the default target entropy is this share of the highest possible.
TARGET_ENTROPY_SHARE = 0.2


@dataclass
class DiscreteActor:
    """Logits, sampled through Gumbel-softmax."""

    network: nn.Module
    penalty: Any

    def choose(self, params: Any, obs: Any, key: Array, explore: bool) -> Array:
        logits, mask = self.network.apply(params, obs), action_mask(obs)
        if explore:
            return distributions.sample_categorical(key, logits, mask)
        return masked_argmax(logits, mask)

    def sample(self, params: Any, obs: Any, key: Array) -> Sample:
        logits, mask = self.network.apply(params, obs), action_mask(obs)
        return Sample(
            distributions.gumbel_softmax(key, logits, mask),
            # The expected log probability: exact, where a sampled one would add noise.
            -distributions.categorical_entropy(logits, mask),
            self.penalty * jnp.square(logits).mean(axis=-1),
        )

    sample_next = sample

    def target_entropy(self, obs: Any) -> Any:
        mask = action_mask(obs)
        allowed = self.network.outputs if mask is None else jnp.maximum((mask != 0).sum(axis=-1), 1)
        return TARGET_ENTROPY_SHARE * jnp.log(allowed).mean()


@dataclass
class DeterministicActor:
    """`tanh` of the outputs, with Gaussian noise for exploring and for smoothing targets."""

    network: nn.Module
    penalty: Any
    exploration_noise: Any
    target_noise: Any
    target_noise_clip: Any

    def choose(self, params: Any, obs: Any, key: Array, explore: bool) -> Array:
        action = self.sample(params, obs, key).action
        return distributions.add_noise(key, action, self.exploration_noise) if explore else action

    def sample(self, params: Any, obs: Any, key: Array) -> Sample:
        raw = self.network.apply(params, obs)
        return Sample(jnp.tanh(raw), penalty=self.penalty * jnp.square(raw).mean(axis=-1))

    def sample_next(self, params: Any, obs: Any, key: Array) -> Sample:
        action = self.sample(params, obs, key).action
        if self.target_noise is None:
            return Sample(action)
        return Sample(
            distributions.add_noise(key, action, self.target_noise, self.target_noise_clip)
        )


@dataclass
class GaussianActor:
    """A mean and a log standard deviation, sampled and squashed by `tanh`."""

    network: nn.Module
    penalty: Any

    def choose(self, params: Any, obs: Any, key: Array, explore: bool) -> Array:
        if explore:
            return self.sample(params, obs, key).action
        return jnp.tanh(jnp.split(self.network.apply(params, obs), 2, axis=-1)[0])

    def sample(self, params: Any, obs: Any, key: Array) -> Sample:
        mean, log_std = jnp.split(self.network.apply(params, obs), 2, axis=-1)
        action, log_prob = distributions.squashed_gaussian(
            key, mean, jnp.clip(log_std, *LOG_STD_RANGE)
        )
        return Sample(action, log_prob, self.penalty * jnp.square(mean).mean(axis=-1))

    sample_next = sample

    def target_entropy(self, obs: Any) -> Any:
        return -self.network.outputs / 2
