"""Save and load one `Run`."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from jrl.inputs import as_path, strong_types
from jrl.storage import archive
from jrl.storage.arrays import from_arrays, to_arrays
from jrl.storage.description import describe, rebuild, versions
from jrl.training import Run, stages
from jrl.updates import Learner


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
    folder, ours = as_path(path), ("manifest.", "arrays-", ".")
    foreign = (folder / archive.MANIFEST).exists() and not any(folder.glob("arrays-*"))
    if folder.is_file() or foreign or not all(x.name.startswith(ours) for x in folder.glob("*")):
        raise ValueError(f"{folder} holds something other than a checkpoint. Choose another path.")
    parts = {"state": run.state, "collector": run.collector, "replay": run.replay}
    policy_only = bool(policy_only) or run.collector is None
    parts = (_policy(run.state) if policy_only else parts) | {
        "key": run.key,
        "history": run.history,
    }
    algo, env, stack = run.algo, run.env, run.key.shape
    if stack:
        parts |= {"algo": algo, "env": env}
        algo, env = jax.tree.map(lambda x: x[(0,) * len(stack)], (algo, env))
    manifest = {
        "kind": "policy" if policy_only else "run",
        "steps": run.steps,
        "stack": stack,
        "key": str(jax.random.key_impl(run.key)),
        **describe(algo, env),
        "versions": versions(),
    }
    archive.write(folder, manifest, to_arrays(parts))


def load(path: str | Path, **own: Any) -> Run:
    """Return the run that `save` wrote to `path`.

    A checkpoint holds no code. If the run used your own module, optimizer, environment or
    algorithm, pass it under its name: `load(path, encoder=MyEncoder(), env=MyEnv())`.
    """
    folder = as_path(path)
    if not (folder / archive.MANIFEST).exists():
        raise FileNotFoundError(
            f"{folder} holds no checkpoint from jrl.save. For a sweep's directory, use "
            "jrl.load_results."
        )
    manifest = archive.read_manifest(folder)
    if "steps" not in manifest:
        raise ValueError(f"{folder} is part of a sweep. Open its directory with jrl.load_results.")
    algo, env = rebuild(manifest, own)
    arrays = archive.read_arrays(folder, manifest)
    key = jax.eval_shape(lambda: jax.random.key(0, impl=manifest["key"]))
    loop = jax.eval_shape(stages.start, *strong_types((algo, env)), key, np.float32(1))
    template = {"state": loop.state, "collector": loop.collector, "replay": loop.replay}
    template = (_policy(loop.state) if manifest["kind"] == "policy" else template) | {"key": key}
    if stack := manifest["stack"]:
        template |= strong_types({"algo": algo, "env": env})
        template = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*stack, *x.shape), x.dtype), template
        )
    history = {
        name.removeprefix("history/"): x
        for name, x in arrays.items()
        if name.startswith("history/")
    }
    parts = jax.device_put(from_arrays(template, arrays) | {"history": history})
    return Run(**{"algo": algo, "env": env, "collector": None} | parts, steps=manifest["steps"])


def _policy(state: Any) -> dict[str, Any]:
    def strip(node: Any) -> Any:
        return Learner(node.params, None, None) if isinstance(node, Learner) else node

    return {"state": jax.tree.map(strip, state, is_leaf=lambda node: isinstance(node, Learner))}
