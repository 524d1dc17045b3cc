"""Save and load one `Run`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.algorithms.base.state import bare_policy
from jrl.core.inputs import as_path, as_switch, strong_types
from jrl.envs import Env
from jrl.spaces import Spec
from jrl.spaces.readings import kinds_of, sizes_of
from jrl.storage import archive
from jrl.storage.arrays import from_arrays, to_arrays
from jrl.storage.description import describe, versions
from jrl.storage.migrations.arrays import upgraded_arrays
from jrl.storage.migrations.readings import as_read
from jrl.storage.migrations.records import upgraded_manifest
from jrl.storage.plain import holds_own
from jrl.storage.rebuilding import IF_MEANT, rebuild
from jrl.training import Run, stages
from jrl.training.checks import check_parts, check_same_inputs
from jrl.training.plan import Ledger, round_size
from jrl.training.probing import ROWS, first_unlike, outputs_of
from jrl.training.run import as_trained, ledger_of


def save(path: str | Path, run: Run, *, policy_only: bool = False) -> None:
    """Write `run` to the folder `path`. A checkpoint that is there is replaced in one step.

    Args:
        path: A new or empty folder, or an earlier checkpoint.
        run: One run, or many that `vmap` has stacked.
        policy_only: Leave out targets, optimizer state, replay and environments. The loaded run
            then acts and evaluates, but cannot train on.
    """
    if not isinstance(run, Run):
        raise ValueError(f"save takes a path and then a Run, not a {type(run).__name__}.")
    folder = as_path(path)
    if not archive.can_replace(folder, "kind"):
        raise ValueError(f"{folder} holds something other than a checkpoint. Choose another path.")
    parts = {"state": run.state, "collector": run.collector, "replay": run.replay}
    policy_only = as_switch(policy_only, "policy_only") or run.collector is None
    parts = strong_types({"state": bare_policy(run.state)} if policy_only else parts)
    stack, impl = run.key.shape, str(jax.random.key_impl(run.key))
    algo, env = _first((run.algo, run.env), stack)
    # What could not be loaded must not replace a checkpoint that can.
    check_same_inputs(sizes_of(run.state.spec), kinds_of(run.state.spec.observation), env.spec)
    env = as_trained(env, run.state)
    template = _template(algo, env, impl, stack, policy_only)
    spec = _with_bounds_like(parts["state"].spec, template["state"].spec, stack)
    parts["state"] = parts["state"].replace(spec=spec)
    check_parts(parts, template)
    parts |= {"key": run.key, "history": run.history}
    parts |= {"algo": run.algo, "env": run.env} if stack else {}
    manifest = {
        "kind": "policy" if policy_only else "run",
        "steps": run.steps,
        "ledger": ledger_of(run)._asdict(),
        "stack": stack,
        "key": impl,
        **describe(algo, env),
        "versions": versions(),
    }
    if holds_own([manifest["algo"], manifest["settings"] | {"optimizer": None}]):
        manifest["outputs"] = outputs_of(algo, _first(parts["state"], stack))
    archive.write(folder, manifest, to_arrays(parts))


def load(path: str | Path, **own: Any) -> Run:
    """Return the run that `save` wrote to `path`.

    A checkpoint holds no code. If the run used your own module, optimizer, environment or
    algorithm, pass it under its name: `load(path, encoder=MyEncoder(), env=MyEnv())`. That only
    supplies code: settings and env params come back as they were saved.
    """
    folder = as_path(path)
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist.")
    if not (folder / archive.MANIFEST).exists():
        raise FileNotFoundError(
            f"{folder} holds no checkpoint from jrl.save. For a sweep's directory, use "
            "jrl.load_results."
        )
    manifest = upgraded_manifest(archive.read_manifest(folder))
    if "steps" not in manifest:
        raise ValueError(f"{folder} is part of a sweep. Open its directory with jrl.load_results.")
    algo, env = rebuild(manifest, own)
    arrays = upgraded_arrays(archive.read_arrays(folder, manifest), manifest, algo)
    policy_only = manifest["kind"] == "policy"
    trained = as_read(manifest["readings"], algo, env)
    template = _template(algo, trained, manifest["key"], manifest["stack"], policy_only)
    history = {
        name.removeprefix("history/"): x
        for name, x in arrays.items()
        if name.startswith("history/")
    }
    parts = jax.device_put(from_arrays(template, arrays) | {"history": history})
    if "env" in parts:
        parts["env"] = jax.tree.unflatten(jax.tree.structure(env), jax.tree.leaves(parts["env"]))
    if manifest.get("outputs"):
        _check_outputs(folder, manifest, algo, parts)
    ledger = Ledger(**manifest.get("ledger", {"round_size": round_size(algo)}))
    parts = {"algo": algo, "env": env, "collector": None} | parts
    return Run(**parts, steps=manifest["steps"], _ledger=ledger)


def _check_outputs(
    folder: Path, manifest: dict[str, Any], algo: Algorithm[Any], parts: dict[str, Any]
) -> None:
    """Refuse a user's code under which the weights compute something else than when saved."""
    now = outputs_of(algo, _first(parts["state"], manifest["stack"]))
    # Another device rounds otherwise, which also decides a few ties between actions.
    tolerance = 0.01 if algo.compute_dtype == "float32" else 0.1
    if found := first_unlike(manifest["outputs"], now, tolerance, ROWS // 8):
        raise ValueError(
            f"With the code that was given, the weights in {folder} give other {found} than when "
            f"they were saved. Pass the code as it was. {IF_MEANT}"
        )


def _with_bounds_like(spec: Spec, like: Spec, stack: Sequence[int]) -> Spec:
    """A spec that was written by hand may have one number where the env has one for each entry."""

    def fitted(bound: Any, wanted: Any) -> Any:
        entries = np.asarray(bound, wanted.dtype).reshape(*stack, -1)
        if entries.size == wanted.size:
            return entries.reshape(wanted.shape)
        if (entries != entries[..., :1]).any():
            return bound
        return (
            entries[..., :1].repeat(math.prod(wanted.shape[len(stack) :]), -1).reshape(wanted.shape)
        )

    bounds, structure = jax.tree.flatten(spec)
    return jax.tree.unflatten(structure, map(fitted, bounds, jax.tree.leaves(like)))


def _first(tree: Any, stack: Sequence[int]) -> Any:
    """Return the first of the runs that `vmap` has stacked."""
    return jax.tree.map(lambda x: x[(0,) * len(stack)], tree) if stack else tree


def _template(
    algo: Algorithm[Any], env: Env, key_impl: str, stack: Sequence[int], policy_only: bool
) -> dict[str, Any]:
    """Return the shapes and dtypes of what a checkpoint holds, the history aside."""
    key = jax.eval_shape(lambda: jax.random.key(0, impl=key_impl))
    loop = stages.loop_shapes(algo, env, key)
    template = {"state": loop.state, "collector": loop.collector, "replay": loop.replay}
    template = ({"state": bare_policy(loop.state)} if policy_only else template) | {"key": key}
    template |= strong_types({"algo": algo, "env": env}) if stack else {}
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*stack, *x.shape), x.dtype), template)
