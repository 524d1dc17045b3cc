"""Acting on a Q network's values."""

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jrl.distributions import epsilon_greedy
from jrl.masks import action_mask, masked_argmax
from jrl.spaces import Discrete, Spec


def choose(key: Array, q: Array, obs: Any, epsilon: ArrayLike | None) -> Array:
    """Return the best allowed action `[batch]`, or with the chance `epsilon` any allowed one."""
    mask = action_mask(obs)
    return masked_argmax(q, mask) if epsilon is None else epsilon_greedy(key, q, epsilon, mask)


def check_discrete(name: str, spec: Spec) -> None:
    """Refuse actions that a Q network cannot list."""
    if not isinstance(spec.action, Discrete):
        raise ValueError(
            f"{name} needs discrete actions, but {spec.name} has the continuous {spec.action}. "
            "Use TD3, SAC or PPO."
        )
