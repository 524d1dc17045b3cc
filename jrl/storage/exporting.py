"""A trained policy as a program that runs without jrl."""

from pathlib import Path
from typing import Any

import jax

from jrl.core.files import Format, replacing
from jrl.core.frozen import field_types
from jrl.core.identity import name_of
from jrl.core.inputs import strong_types
from jrl.envs.env import wrappers_of
from jrl.spaces import zeros
from jrl.spaces.readings import sizes_of
from jrl.training.run import Run, check_single

POLICY = Format("a program of jax.export", (".jax", ".bin", ".jaxexport", ".policy"))


def export(path: str | Path, run: Run) -> None:
    """Write the greedy policy, with its weights and normalisers, as one `jax.export` file.

    `jax.export.deserialize(data).call(obs)` then maps `[batch, ...]` to actions, on a CPU, GPU or
    TPU. A policy with memory is `call(obs, carry) -> (action, carry)`, from a carry of zeros.
    The program's `fun_name` says which env and wrappers its observations must come from.
    """
    file = POLICY.checked(path)
    check_single(run)
    algo, state = strong_types(run.algo), jax.device_get(run.state)

    def act(obs: Any, carry: Any = None) -> Any:
        # One observation at a time, so that `vmap` alone has to handle a batch of unknown size.
        obs, carry = jax.tree.map(lambda x: x[None], (obs, carry))
        decision = algo.act(jax.random.key(0), state, obs, carry=carry)
        action, carry = jax.tree.map(lambda x: x[0], (decision.action, decision.carry))
        return action if carry is None else (action, carry)

    obs = jax.eval_shape(lambda: zeros(state.spec.observation))
    carry = jax.eval_shape(lambda: algo.act(run.key, state, zeros(state.spec.observation, 1)).carry)
    batch = jax.export.symbolic_shape("batch")
    obs = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*batch, *x.shape), x.dtype), obs)
    carry = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*batch, *x.shape[1:]), x.dtype), carry)
    batched = jax.vmap(act)
    batched.__name__ = expects(run)
    exporter = jax.export.export(jax.jit(batched), platforms=("cpu", "cuda", "rocm", "tpu"))
    program = exporter(obs) if carry is None else exporter(obs, carry)
    with replacing(file) as draft:
        draft.write_bytes(program.serialize())


def expects(run: Run) -> str:
    """Return a line that says what the run's policy must be shown."""

    def call(wrapper: Any) -> str:
        fields = ((name, getattr(wrapper, name)) for name in field_types(type(wrapper)))
        shown = (f"{k}={name_of(x) if callable(x) else x}" for k, x in fields if x is not None)
        return f"{type(wrapper).__name__}({', '.join(shown)})"

    env = " then ".join([run.env.name, *map(call, wrappers_of(run.env))])
    return f"A policy for {env}, with {sizes_of(run.state.spec)}"
