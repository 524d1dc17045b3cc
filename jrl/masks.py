"""Action masks, which travel in the observation: `{"observation": ..., "action_mask": ...}`."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

__all__ = ["action_mask", "mask_logits", "masked_argmax", "without_mask"]

# Finite, and far from overflow: -inf would turn `probability * log_probability` into NaN.
FORBIDDEN = -1e30


def action_mask(obs: Any) -> Any:
    """Return the mask `[..., actions]` that `obs` carries, or None."""
    return obs.get("action_mask") if isinstance(obs, Mapping) else None


def without_mask(obs: Any) -> Any:
    """Return the part of `obs`, or of its spaces, that a network sees."""
    if action_mask(obs) is None:
        return obs
    rest = {key: value for key, value in obs.items() if key != "action_mask"}
    return rest["observation"] if list(rest) == ["observation"] else rest


def with_mask_of(obs: Any, seen: Any) -> Any:
    """Undo `without_mask(obs)` on what was made of it."""
    mask = action_mask(obs)
    return seen if mask is None else {"observation": seen, "action_mask": mask}


def mask_logits(logits: Array, mask: Array | None) -> Array:
    """Push the forbidden entries of `logits` `[..., actions]` below all others.

    A row whose mask allows nothing is left as it is, so no NaN can follow from it.
    """
    if mask is None:
        return logits
    allowed = jnp.asarray(mask).astype(bool)
    allowed |= ~allowed.any(axis=-1, keepdims=True)
    return jnp.where(allowed, logits, FORBIDDEN)


def masked_argmax(values: Array, mask: Array | None) -> Array:
    """Return the index `[...]` of the best allowed entry of `values` `[..., actions]`."""
    # Diverged values are made finite, so that even they cannot pick a forbidden action.
    values = values if mask is None else jnp.maximum(jnp.nan_to_num(values), -1e29)
    return jnp.argmax(mask_logits(values, mask), axis=-1).astype(jnp.int32)
