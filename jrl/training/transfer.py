"""Starting a run from the weights of another."""

from typing import Any

import jax
import jax.numpy as jnp

from jrl.algorithms import Algorithm
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.tree import by_path

Weights = dict[str, Any]
"""What a state has learned, by path: its params and its normalisers."""

# Parts of a state that belong to one run of training, and not to what it learned.
_FRESH = {"spec", "clock", "opt_state", "target_params", "updates", "returns"}
# These serve only in learning, so a state may have them or not.
_OPTIONAL = "rewards/", "temperature/"


def weights_of(state: Any) -> Weights:
    """Return the weights of a state, or of its shapes."""
    leaves = by_path(state).items()
    return {path: x for path, x in leaves if not _is_fresh(path)}


def check_weights(weights: Weights, algo: Algorithm[Any], env: Env) -> None:
    """Refuse weights that are not those of the networks that `algo` builds for `env`."""
    key = jax.eval_shape(jax.random.key, 0)
    needed = weights_of(jax.eval_shape(type(algo).init, strong_types(algo), key, env.spec, 1.0))
    for path in weights | needed:
        has, needs = (list(x[path].shape) if path in x else "nothing" for x in (weights, needed))
        if has != needs and not ("nothing" in (has, needs) and path.startswith(_OPTIONAL)):
            rule = (
                "normalize_observations must be as it was."
                if path.startswith("observations/")
                else "The networks must have the layers and sizes that they had."
            )
            raise ValueError(
                f"start_from has {has} for {path}, but {type(algo).__name__} on {env.name} needs "
                f"{needs}. {rule}"
            )


def with_weights(state: Any, weights: Weights) -> Any:
    """Return a fresh `state` with `weights`, and with targets that are equal to them."""
    leaves = [
        jnp.asarray(weights.get(path.replace("target_params", "params", 1), x), x.dtype)
        for path, x in by_path(state).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(state), leaves)


def _is_fresh(path: str) -> bool:
    # Below "params" and "moments", the names are a user's.
    own = path.partition("/params/")[0].partition("/moments/")[0]
    return not _FRESH.isdisjoint(own.split("/"))
