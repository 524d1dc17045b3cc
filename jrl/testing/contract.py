"""What every algorithm promises, as one check."""

import tempfile
from typing import Any

import jax
import numpy as np

from jrl.algorithms import Algorithm
from jrl.core.compile_keys import Static
from jrl.core.frozen import field_types
from jrl.envs import make
from jrl.storage import load, save
from jrl.storage.arrays import to_arrays
from jrl.testing.compilations import count_compilations
from jrl.training import Run, resume, train
from jrl.training.plan import Plan

_ROUNDS = 4


def check_contract(algo: Algorithm[Any], env: Any) -> None:
    """Raise `AssertionError` unless `algo` keeps jrl's promises on `env`, in a few short runs.

    It must learn something finite, compile once for all keys and floats, go through `jit` and
    `vmap`, come back whole from a checkpoint, and resume exactly. Exactness needs a CPU.
    """
    env, keys = make(env), jax.random.split(jax.random.key(0))
    plan = Plan.create(algo, 1, 1)
    short: dict[str, Any] = {"evaluations": 1, "eval_episodes": 1}
    more = _ROUNDS * plan.round_size
    steps = plan.warm * plan.round_size + more

    varied = "gamma" if "gamma" in field_types(type(algo)) else "holdout"

    def one_run(key: jax.Array, value: Any) -> Run:
        return train(algo.replace(**{varied: value}), env, key=key, steps=steps, **short)

    values = np.array([getattr(algo, varied), 0.5], np.float32)
    run, other_key = one_run(keys[0], getattr(algo, varied)), keys[1]
    _require(not run.history["diverged"][-1], "met NaN or infinity")
    with count_compilations() as compiled:
        one_run(other_key, 0.5)
    _require(not compiled, f"compiles again for another key and {varied}: {', '.join(compiled)}")
    stacked = jax.jit(jax.vmap(one_run))(keys, values)
    _require(not stacked.history["diverged"].any(), "met NaN or infinity under vmap")

    with tempfile.TemporaryDirectory() as folder:
        save(folder, run)
        loaded = load(folder, algo=algo, env=env)
    fields = field_types(type(algo))
    changed = [k for k in fields if Static(getattr(loaded.algo, k)) != Static(getattr(algo, k))]
    changed += _changed(run, loaded)
    _require(not changed, f"changes in a checkpoint: {', '.join(changed)} differ")
    whole = resume(run, steps=2 * more, **short)
    learned = _changed(run.replace(state=run.state.replace(clock=whole.state.clock)), whole)
    _require(any(path.startswith("state/") for path in learned), "learns nothing")
    changed = _changed(whole, resume(resume(loaded, steps=more, **short), steps=more, **short))
    _require(not changed, f"does not resume exactly: {', '.join(changed)} differ")


def _changed(first: Run, second: Run) -> list[str]:
    """Return the paths of the arrays that differ in any bit."""
    names = "state", "collector", "replay"
    a, b = (to_arrays({name: getattr(run, name) for name in names}) for run in (first, second))
    return [path for path in a if a[path].tobytes() != b[path].tobytes()]


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise AssertionError(f"The algorithm {fault}.")
