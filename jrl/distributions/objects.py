"""One distribution for each kind of action space, and their product."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jrl.distributions import functions
from jrl.distributions.functions import log_slope
from jrl.masks import mask_logits, masked_argmax
from jrl.spaces import Box
from jrl.spaces.choices import as_flat, by_entry, from_index, masks_by_part, to_index
from jrl.spaces.converting import as_spaces
from jrl.spaces.definitions import Choices, from_parts, map_spaces, parts, show, width
from jrl.spaces.spec import keys_by_part

_INSIDE = 1 - 1e-6


class Distribution:
    """A policy's choice, for each of a batch `[...]` of observations.

    A sample has the containers of the action space. Its discrete parts are the action itself. A
    box's part is `[..., width]`, neither clipped nor rounded, with the bounds at -1 and 1.
    """

    @property
    def probs(self) -> Any:
        """The chance of each discrete action, `[..., width]`, in the containers of the space."""
        raise AttributeError("A continuous action has no probs. Its log_prob is a density.")

    def sample(self, key: Array) -> Any:
        """Draw a sample."""
        raise NotImplementedError

    def mode(self) -> Any:
        """Return the likeliest sample."""
        raise NotImplementedError

    def log_prob(self, sample: Any) -> Array:
        """Return the log probability `[...]` of `sample`, summed over its parts."""
        raise NotImplementedError

    def entropy(self) -> Array:
        """Return the entropy `[...]`, summed over the parts."""
        raise NotImplementedError

    def to_action(self, sample: Any) -> Any:
        """Return what the env is given for `sample`."""
        return sample

    def to_sample(self, action: Any) -> Any:
        """Undo `to_action`, but for its clipping and rounding."""
        return action


@jax.tree_util.register_dataclass
@dataclass
class Categorical(Distribution):
    """Independent choices, from `logits` and their `mask`, both `[..., space.width]`."""

    space: Choices
    logits: Array
    mask: Array | None

    @classmethod
    def epsilon_greedy(cls, space: Choices, q: Array, epsilon: Any, mask: Any) -> Self:
        """Return the best of `q` `[..., n]`, or with the chance `epsilon` any allowed action."""
        uniform = jax.nn.softmax(mask_logits(jnp.zeros_like(q), mask))
        best = jax.nn.one_hot(masked_argmax(q, mask), q.shape[-1])
        probs = epsilon * uniform + (1 - epsilon) * best
        return cls(space, jnp.log(jnp.where(probs > 0, probs, 1)), probs > 0)

    @property
    def probs(self) -> Array:
        return as_flat(self.space, jax.nn.softmax(mask_logits(*self._entries)))

    def sample(self, key: Array) -> Array:
        return from_index(self.space, functions.sample_categorical(key, *self._entries))

    def relaxed(self, key: Array) -> Array:
        """Draw a one-hot sample `[..., width]`, with the gradient of Gumbel-softmax."""
        return as_flat(self.space, functions.gumbel_softmax(key, *self._entries))

    def mode(self) -> Array:
        return from_index(self.space, masked_argmax(*self._entries))

    def log_prob(self, sample: Array) -> Array:
        log_probs = jax.nn.log_softmax(mask_logits(*self._entries))
        chosen = jax.nn.one_hot(to_index(self.space, sample), log_probs.shape[-1], dtype=bool)
        return self._total(jnp.where(chosen, log_probs, 0).sum(axis=-1))

    def entropy(self) -> Array:
        return self._total(functions.categorical_entropy(*self._entries))

    @property
    def _entries(self) -> tuple[Array, Array | None]:
        return by_entry(self.space, self.logits, self.mask)

    def _total(self, x: Array) -> Array:
        return x.sum(axis=range(-len(self.space.shape), 0))


@jax.tree_util.register_dataclass
@dataclass
class Gaussian(Distribution):
    """A diagonal Gaussian, from `mean` and `log_std`, both `[..., space.width]`."""

    space: Box
    mean: Array
    log_std: Array

    def sample(self, key: Array) -> Array:
        noise = jax.random.normal(key, self.mean.shape, self.mean.dtype)
        return self.mean + jnp.exp(self.log_std) * noise

    def mode(self) -> Array:
        return self.mean

    def log_prob(self, sample: Array) -> Array:
        return functions.gaussian_log_prob(sample, self.mean, self.log_std)

    def entropy(self) -> Array:
        return jnp.sum(self.log_std + 0.5 * jnp.log(2 * jnp.pi * jnp.e), axis=-1)

    def to_action(self, sample: Array) -> Array:
        return functions.from_unit(sample.reshape(sample.shape[:-1] + self.space.shape), self.space)

    def to_sample(self, action: Array) -> Array:
        return functions.to_unit(action, self.space).reshape(self.mean.shape)


@jax.tree_util.register_dataclass
@dataclass
class Squashed(Gaussian):
    """The `tanh` of such a Gaussian. Its `mode` is that of the Gaussian, squashed."""

    def sample(self, key: Array) -> Array:
        return jnp.tanh(super().sample(key))

    def mode(self) -> Array:
        return jnp.tanh(self.mean)

    def log_prob(self, sample: Array) -> Array:
        # An action exactly at a bound, as logs have them, keeps a finite density.
        raw = jnp.arctanh(jnp.clip(sample, -_INSIDE, _INSIDE))
        return super().log_prob(raw) - log_slope(raw).sum(axis=-1)

    def entropy(self) -> Array:
        """By Gauss-Hermite quadrature, since there is no closed form."""
        nodes, weights = map(np.float32, np.polynomial.hermite_e.hermegauss(64))
        at = jax.vmap(lambda x: log_slope(self.mean + jnp.exp(self.log_std) * x).sum(axis=-1))
        return super().entropy() + jnp.tensordot(weights / weights.sum(), at(nodes), 1)


@jax.tree_util.register_dataclass
@dataclass
class Product(Distribution):
    """Independent distributions, one for each of `parts(space)`."""

    space: Any
    factors: list[Categorical | Gaussian]

    @property
    def probs(self) -> Any:
        return from_parts(self.space, [factor.probs for factor in self.factors])

    def sample(self, key: Array) -> Any:
        keys = keys_by_part(key, len(self.factors))
        return from_parts(
            self.space, (x.sample(k) for x, k in zip(self.factors, keys, strict=True))
        )

    def mode(self) -> Any:
        return from_parts(self.space, (factor.mode() for factor in self.factors))

    def log_prob(self, sample: Any) -> Array:
        return reduce(jnp.add, (factor.log_prob(x) for factor, x in self._with(sample)))

    def entropy(self) -> Array:
        return reduce(jnp.add, (factor.entropy() for factor in self.factors))

    def to_action(self, sample: Any) -> Any:
        return from_parts(self.space, (factor.to_action(x) for factor, x in self._with(sample)))

    def to_sample(self, action: Any) -> Any:
        return from_parts(self.space, (factor.to_sample(x) for factor, x in self._with(action)))

    def _with(self, value: Any) -> Any:
        return zip(self.factors, jax.tree.leaves(value), strict=True)


def distribution(space: Any, outputs: Array, mask: Any = None) -> Distribution:
    """Return the distribution over one agent's action `space` that a network's outputs describe.

    Args:
        space: Such as `spec.action`: a space, or a dict or tuple of them.
        outputs: `[..., output_size(space)]`. First come each part's logits or means, with a dict's
            parts in the order of their sorted keys, and then the log standard deviations of all
            boxes.
        mask: An observation's `"action_mask"`.
    """
    if outputs.shape[-1] != output_size(space := as_spaces(space)):
        raise ValueError(
            f"The actions {show(space)} need {output_size(space)} outputs, not {outputs.shape[-1]}."
        )
    return product(space, outputs[..., : width(space)], outputs[..., width(space) :], mask)


def product(space: Any, centres: Array, log_std: Array, mask: Any) -> Product:
    """Like `distribution`, from the logits and means apart from the log standard deviations."""
    spaces = parts(space)
    pieces = zip(
        spaces,
        _split(centres, [each.width for each in spaces]),
        _split(log_std, [deviations(each) for each in spaces]),
        masks_by_part(space, mask, centres.shape[:-1]),
        strict=True,
    )
    factors = [
        Gaussian(each, centre, spread)
        if isinstance(each, Box)
        else Categorical(each, centre, flags)
        for each, centre, spread, flags in pieces
    ]
    return Product(space, factors)


def output_size(space: Any) -> int:
    """Return how many outputs `distribution` needs for `space`."""
    return width(space := as_spaces(space)) + deviations(space)


def deviations(space: Any) -> int:
    """Return how many of those are log standard deviations."""
    return sum(each.width for each in parts(space) if isinstance(each, Box))


def sample_space(space: Any) -> Any:
    """Return the spaces of the samples for actions in `space`."""
    return map_spaces(
        lambda x: Box(-np.inf, np.inf, (x.width,)) if isinstance(x, Box) else x, space
    )


def _split(x: Array, widths: list[int]) -> list[Array]:
    return jnp.split(x, np.cumsum(widths)[:-1], axis=-1)
