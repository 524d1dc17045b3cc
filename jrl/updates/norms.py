"""The size of a gradient, before it is clipped."""

from typing import Any

import jax
from jax import Array

from jrl.kernel.steps import norm


def grad_norm(grads: Any, is_stack: bool = False) -> Array:
    """Return the norm that `max_grad_norm` limits. A stack's is the mean over its networks."""
    return jax.vmap(norm)(grads).mean() if is_stack else norm(grads)


def of_stack(grads: Any) -> dict[str, Array]:
    """The `measure` of `Learner.fit`, for params `[copies, ...]`."""
    return {"grad_norm": grad_norm(grads, is_stack=True)}


def norms_by_side(grads: Any) -> dict[str, Array]:
    """Return the norms of a policy-and-value network's sides. A shared encoder is in both."""
    sides: dict[str, list[Array]] = {"actor": [], "critic": []}
    for path, leaf in jax.tree.leaves_with_path(grads):
        for side in _sides_of([str(getattr(step, "key", "")) for step in path]):
            sides[side].append(leaf)
    return {f"{side}_grad_norm": grad_norm(leaves) for side, leaves in sides.items() if leaves}


def _sides_of(path: list[str]) -> tuple[str, ...]:
    """The outermost name decides, since a user's encoder may have any names inside."""
    for name in path:
        if name == "shared":
            return "actor", "critic"
        if name == "critic" or name.startswith("value"):
            return ("critic",)
        if name == "actor":
            break
    return ("actor",)
