"""Starting a run from the weights of another."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jrl.algorithms import Algorithm
from jrl.algorithms.base.algorithm import encoders_of
from jrl.core.frozen import field_types, given_fields, left_out
from jrl.core.inputs import strong_types
from jrl.envs import Env
from jrl.spaces import Spec
from jrl.training.probing import first_unlike, outputs_of
from jrl.tree import by_path

Weights = dict[str, Any]
"""What a state has learned, by path: its params and its normalisers."""

# Parts of a state that belong to one run of training, and not to what it learned.
_FRESH = {"spec", "clock", "opt_state", "target_params", "updates", "returns", "stopped"}
# These serve only in learning, so a state may have them or not.
_OPTIONAL = "rewards/", "temperature/", "addons/", "value/"


def weights_of(state: Any) -> Weights:
    """Return the weights of a state, or of its shapes."""
    leaves = by_path(state).items()
    return {path: x for path, x in leaves if not _is_fresh(path)}


def inheriting(algo: Algorithm[Any], trained: Algorithm[Any]) -> Algorithm[Any]:
    """Return `algo` with the networks that were `trained`, wherever it has left those out."""
    left = (k for k in network_fields(algo, trained) if k not in given_fields(algo))
    usual = left_out(algo)
    changes = {k: getattr(trained, k) for k in left if getattr(algo, k) is usual[k]}
    changes = {k: x for k, x in changes.items() if x is not usual[k]}
    return algo.replace(**changes) if changes else algo


def network_fields(algo: Algorithm[Any], trained: Algorithm[Any]) -> list[str]:
    """Return the fields of both that say which weights there are."""
    switches = "dueling", "normalize_observations", "use_sde", "share_parameters", "agent_id"
    both = field_types(type(algo)).keys() & field_types(type(trained)).keys()
    return sorted(both & {*encoders_of(algo), *switches})


def check_weights(weights: Weights, algo: Algorithm[Any], env: Env, in_part: bool) -> None:
    """Refuse weights that are not those of the networks that `algo` builds for `env`.

    If they are only `in_part`, the rest stay fresh.
    """
    key = jax.eval_shape(jax.random.key, 0)
    needed = weights_of(jax.eval_shape(type(algo).init, strong_types(algo), key, env.spec, 1.0))
    for path in weights if in_part else weights | needed:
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


def check_same_policy(
    weights: Weights, old: Algorithm[Any], new: Algorithm[Any], spec: Spec
) -> None:
    """Refuse settings under which weights of the right shapes would compute something else."""
    # Under `jit` or `vmap`, stand-ins serve for the numbers that are not known yet.
    with jax.core.eval_context():
        old, new = _with_known_floats(old, new), _with_known_floats(new, old)
        if type(old) is type(new) and _content(old) == _content(new):
            return
        spec = jax.tree.map_with_path(_known_bound, spec)
        weights = {path: x for path, x in weights.items() if not _is_traced(x)}
        if old.compute_dtype != new.compute_dtype:
            old = old.replace(compute_dtype=new.compute_dtype)
        state = _started(strong_types(old), spec, weights)
        moved = _started(strong_types(new), spec, old._handed_to(new, weights_of(state))[0])
        found = first_unlike(outputs_of(old, state), outputs_of(new, moved))
    if found is not None:
        raise ValueError(
            f"start_from was trained as {old!r}, and its weights give other {found} in {new!r}. "
            "Keep the settings that shape the networks, such as the encoders' activations, as "
            "run.algo.replace(...) does."
        )


def with_weights(state: Any, weights: Weights) -> Any:
    """Return a fresh `state` with `weights`, and with targets that are equal to them."""
    leaves = [
        jnp.asarray(weights.get(path.replace("target_params", "params", 1), x), x.dtype)
        for path, x in by_path(state).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(state), leaves)


@jax.jit
def _started(algo: Algorithm[Any], spec: Spec, weights: Weights) -> Any:
    return with_weights(algo.init(jax.random.key(0), spec, 1), weights)


def _with_known_floats(algo: Algorithm[Any], like: Algorithm[Any]) -> Any:
    def known(path: Any, value: Any) -> Any:
        name = path[0].name
        # An add-on's floats play no part in acting, so any will do.
        others = (getattr(x, name, None) for x in (like, type(algo)) if len(path) == 1)
        options = value, *others, 0.5
        return next(x for x in options if x is not None and not _is_traced(x))

    return jax.tree.map_with_path(known, algo)


def _known_bound(path: Any, bound: Any) -> Any:
    sign = -1 if path[-1].name == "low" else 1
    return np.full(bound.shape, sign).astype(bound.dtype) if _is_traced(bound) else bound


def _content(algo: Algorithm[Any]) -> Any:
    leaves, structure = jax.tree.flatten(algo)
    return structure, np.array(leaves, np.float32).tolist()


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def _is_fresh(path: str) -> bool:
    # Below "params" and "moments", the names are a user's.
    own = path.partition("/params/")[0].partition("/moments/")[0]
    return not _FRESH.isdisjoint(own.split("/"))
