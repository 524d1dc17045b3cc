"""One step of experience, or a batch of them."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jrl.inputs import as_shape
from jrl.spaces import Spec, conform


class Transition(struct.PyTreeNode):
    """Steps of experience. All leaves share their leading axes: `[batch]` or `[batch, time]`.

    Attributes:
        obs: What the agent saw: an array or any pytree of arrays.
        action: What it did.
        reward: What it got.
        next_obs: What it saw next, before any reset.
        terminated: The episode ended by its own rules, so nothing follows to bootstrap from.
        truncated: A time limit ended the episode. Left out, it is false.
        extras: What the policy recorded as it acted.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any = None
    extras: Any = None

    @property
    def done(self) -> Array:
        """Whether the episode ended here, for either reason."""
        return jnp.logical_or(self.terminated, False if self.truncated is None else self.truncated)

    def clean(self, spec: Spec | None = None) -> Self:
        """Return arrays with exact shapes: float32 rewards, bool flags and no column vectors.

        With a `spec`, observations and actions are checked against it and take its dtypes.
        """
        shape = jnp.asarray(self.terminated).shape
        if not shape or not shape[0]:
            raise ValueError(f"terminated has shape {shape}, but a batch needs one flag per row.")
        leading = (shape[0], *(n for n in shape[1:] if n != 1))
        if spec is None:
            obs, action, next_obs = (_arrays(x) for x in (self.obs, self.action, self.next_obs))
            for name, value in ("obs", obs), ("action", action), ("next_obs", next_obs):
                _check_rows(value, leading[0], name)
        else:
            obs = conform(self.obs, spec.observation, leading, "obs")
            action = conform(self.action, spec.action, leading, "action")
            next_obs = conform(self.next_obs, spec.observation, leading, "next_obs")
        truncated = jnp.zeros(leading, bool) if self.truncated is None else self.truncated
        return self.replace(
            obs=obs,
            action=action,
            reward=as_shape(self.reward, leading, jnp.float32, "reward"),
            next_obs=next_obs,
            terminated=as_shape(self.terminated, leading, bool, "terminated"),
            truncated=as_shape(truncated, leading, bool, "truncated"),
        )


def _arrays(tree: Any) -> Any:
    return jax.tree.map(jnp.asarray, tree, is_leaf=lambda node: isinstance(node, list))


def _check_rows(tree: Any, rows: int, name: str) -> None:
    for leaf in jax.tree.leaves(tree):
        if leaf.shape[:1] != (rows,):
            raise ValueError(f"{name} has shape {leaf.shape}, but terminated has {rows} rows.")
