"""One group's actor: its network, and the ways in which its outputs become an action."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jrl.algorithms.parts.recall import bare, forward
from jrl.distributions import add_noise, squashed_gaussian
from jrl.distributions.objects import Categorical, Gaussian, Product, deviations, product
from jrl.masks import action_mask
from jrl.spaces import Box
from jrl.spaces.choices import by_entry, masks_by_part
from jrl.spaces.definitions import counts, from_parts, parts, width
from jrl.spaces.spec import keys_by_part
from jrl.updates import Sample

LOG_STD_RANGE = (-5.0, 2.0)
# With discrete actions, the default target entropy is this share of the highest possible.
TARGET_ENTROPY_SHARE = 0.2


@dataclass
class Actor:
    """Discrete parts are drawn through Gumbel-softmax, and boxes are squashed by `tanh`.

    If `soft`, a box's value is drawn from a Gaussian first. Otherwise it is deterministic, with
    Gaussian noise for exploring and for smoothing targets.
    """

    network: nn.Module
    space: Any
    soft: bool
    penalty: Any
    exploration_noise: Any
    target_noise: Any
    target_noise_clip: Any

    def choose(self, params: Any, obs: Any, key: Array, explore: bool) -> tuple[Any, Any]:
        """Return the environment's action, and the new carry."""

        def part(factor: Categorical | Gaussian, key: Array) -> Array:
            if isinstance(factor, Categorical):
                return factor.sample(key) if explore else factor.mode()
            action = self._draw(factor, key)[0] if explore else jnp.tanh(factor.mean)
            noisy = explore and not self.soft
            return factor.to_action(
                add_noise(key, action, self.exploration_noise) if noisy else action
            )

        outputs, carry, _ = forward(self.network, params, obs, key)
        factors = self._policy(outputs, obs).factors
        return from_parts(self.space, map(part, factors, keys_by_part(key, len(factors)))), carry

    def sample(self, params: Any, obs: Any, key: Array) -> Sample:
        """Return a differentiable action, as the critic takes it."""
        return self._sample(forward(self.network, params, obs, key).outputs, obs, key, None)

    def train(self, params: Any, obs: Any, key: Array) -> tuple[Sample, Any]:
        """Like `sample`, in training mode and with the new collections."""
        outputs, _, collections = forward(self.network, params, obs, key, learning=True)
        return self._sample(outputs, obs, key, None), collections

    def sample_next(self, params: Any, obs: Any, key: Array) -> Sample:
        """Like `sample`, with the noise that smooths targets."""
        outputs = forward(self.network, params, obs, key).outputs
        return self._sample(outputs, obs, key, self.target_noise)

    def target_entropy(self, obs: Any) -> Any:
        """Return the default, for a group's observations `[batch, agents, ...]`."""

        def part(space: Any, mask: Array | None) -> Any:
            if isinstance(space, Box):
                return -space.width
            allowed: Any = counts(space)
            if mask is not None:
                allowed = jnp.maximum((by_entry(space, 1.0 * (mask != 0), None)[0] > 0).sum(-1), 1)
            return TARGET_ENTROPY_SHARE * jnp.log(allowed).mean() * counts(space).size

        masks = masks_by_part(self.space, action_mask(bare(obs)), jax.tree.leaves(obs)[0].shape[:2])
        return sum(map(part, parts(self.space), masks))

    def _policy(self, outputs: Array, obs: Any) -> Product:
        centres, log_std = jnp.split(outputs, [width(self.space)], axis=-1)
        if not self.soft:
            log_std = jnp.zeros((*outputs.shape[:-1], deviations(self.space)))
        log_std = jnp.clip(log_std, *LOG_STD_RANGE)
        return product(self.space, centres, log_std, action_mask(bare(obs)))

    def _sample(self, outputs: Array, obs: Any, key: Array, noise: Any) -> Sample:
        def part(factor: Categorical | Gaussian, key: Array) -> tuple[Array, Any]:
            if isinstance(factor, Categorical):
                # The expected log probability: exact, where a sampled one would add noise.
                return factor.relaxed(key), -factor.entropy()
            action, log_prob = self._draw(factor, key)
            if noise is not None:
                action = add_noise(key, action, noise, self.target_noise_clip)
            return action, log_prob

        factors = self._policy(outputs, obs).factors
        actions, log_probs = zip(*map(part, factors, keys_by_part(key, len(factors))), strict=True)
        penalty = self.penalty * jnp.square(outputs[..., : width(self.space)]).mean(axis=-1)
        return Sample(jnp.concatenate(actions, axis=-1), sum(log_probs), penalty)

    def _draw(self, factor: Gaussian, key: Array) -> tuple[Array, Array]:
        if self.soft:
            return squashed_gaussian(key, factor.mean, factor.log_std)
        return jnp.tanh(factor.mean), jnp.zeros_like(factor.mean[..., 0])
