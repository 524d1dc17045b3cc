"""The ways in which the outputs of an off-policy actor become an action."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.distributions import add_noise, squashed_gaussian
from jrl.distributions.objects import Categorical, Gaussian, Product, Squashed, deviations, product
from jrl.masks import action_mask
from jrl.spaces import Box, Spec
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

    If `soft`, a box's value is drawn from a Gaussian first, and otherwise it is deterministic.
    Outputs and observations are `[batch, agents, ...]`.
    """

    space: Any
    soft: bool

    def choose(self, key: Array, outputs: Array, obs: Any, explore: bool, noise: Any) -> Any:
        """Return the env's action. A deterministic one explores by Gaussian `noise`."""

        def part(factor: Categorical | Gaussian, key: Array) -> Array:
            if isinstance(factor, Categorical):
                return factor.sample(key) if explore else factor.mode()
            action = self._draw(factor, key)[0] if explore else jnp.tanh(factor.mean)
            is_noisy = explore and noise is not None
            return factor.to_action(add_noise(key, action, noise) if is_noisy else action)

        factors = self._policy(outputs, obs).factors
        return from_parts(self.space, map(part, factors, keys_by_part(key, len(factors))))

    def sample(self, key: Array, outputs: Array, obs: Any, *smoothing: Any) -> Sample:
        """Return a differentiable action, as the critic takes it, with any noise and its clip.

        Its penalty is the mean square of the outputs, before `tanh` or softmax.
        """

        def part(factor: Categorical | Gaussian, key: Array) -> tuple[Array, Any]:
            if isinstance(factor, Categorical):
                # The expected log probability: exact, where a sampled one would add noise.
                return factor.relaxed(key), -factor.entropy()
            action, log_prob = self._draw(factor, key)
            return add_noise(key, action, *smoothing) if smoothing else action, log_prob

        factors = self._policy(outputs, obs).factors
        actions, log_probs = zip(*map(part, factors, keys_by_part(key, len(factors))), strict=True)
        penalty = jnp.square(outputs[..., : width(self.space)]).mean(axis=-1)
        return Sample(jnp.concatenate(actions, axis=-1), sum(log_probs), penalty)

    def distribution(self, outputs: Array, obs: Any, noise: Any) -> Product:
        """Return what `choose` draws from when it explores."""

        def part(x: Categorical | Gaussian) -> Categorical | Gaussian:
            if isinstance(x, Categorical):
                return x
            if self.soft:
                return Squashed(x.space, x.mean, x.log_std)
            return Gaussian(x.space, jnp.tanh(x.mean), jnp.full_like(x.mean, jnp.log(noise)))

        return Product(self.space, list(map(part, self._policy(outputs, obs).factors)))

    def log_prob(self, outputs: Array, obs: Any, action: Any) -> Array:
        """Return the log likelihood of the env's `action`, for cloning it.

        A box's Gaussian lies around its greedy action. Under the squashed one, actions at a bound
        would be far outliers.
        """
        factors = [
            x if isinstance(x, Categorical) else Gaussian(x.space, jnp.tanh(x.mean), x.log_std)
            for x in self._policy(outputs, obs).factors
        ]
        policy = Product(self.space, factors)
        return policy.log_prob(policy.to_sample(action))

    def target_entropy(
        self, obs: Any, of_entry: Any = -1, share: Any = TARGET_ENTROPY_SHARE
    ) -> Array:
        """Return `[batch, agents]`: `of_entry` for each of a box, and a choice's `share`."""
        leading = jax.tree.leaves(obs)[0].shape[:2]

        def part(space: Any, mask: Array | None) -> Any:
            if isinstance(space, Box):
                return of_entry * space.width
            if mask is None:
                return share * np.log(counts(space)).sum()
            allowed = jnp.maximum((by_entry(space, 1.0 * (mask != 0), None)[0] > 0).sum(-1), 1)
            return share * jnp.log(allowed).reshape(*leading, -1).sum(axis=-1)

        masks = masks_by_part(self.space, action_mask(obs), leading)
        return sum(map(part, parts(self.space), masks), jnp.zeros(leading, jnp.float32))

    def _policy(self, outputs: Array, obs: Any) -> Product:
        centres, log_std = jnp.split(outputs, [width(self.space)], axis=-1)
        if not self.soft:
            log_std = jnp.zeros((*outputs.shape[:-1], deviations(self.space)))
        log_std = jnp.clip(log_std, *LOG_STD_RANGE)
        return product(self.space, centres, log_std, action_mask(obs))

    def _draw(self, factor: Gaussian, key: Array) -> tuple[Array, Array]:
        if self.soft:
            return squashed_gaussian(key, factor.mean, factor.log_std)
        return jnp.tanh(factor.mean), jnp.zeros_like(factor.mean[..., 0])


def check_bounded(name: str, spec: Spec) -> None:
    for space in (x for x in parts(spec.action) if isinstance(x, Box) and not x.bounded):
        raise ValueError(
            f"{name} scales its actions to their bounds, but {spec.name} has the unbounded "
            f"{space}. Give its action_space finite bounds."
        )
