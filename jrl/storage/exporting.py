"""A trained policy as a program that runs without jrl."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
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
from jrl.storage.onnx import serialized
from jrl.training.run import Run, check_single

ONNX = ".onnx"
POLICY = Format(
    "a program of jax.export or an ONNX model", (".jax", ".bin", ".jaxexport", ".policy", ONNX)
)


def export(path: str | Path, run: Run) -> None:
    """Write the greedy policy, with its weights and normalisers, as one file.

    A path that ends in `.onnx` gets an ONNX model from `"obs"` `[batch, ...]` to `"action"`, which
    needs the extra `onnx`. Parts are named by their paths, as `"obs.goal"`. Memory goes in as
    `"carry..."`, zeros at first, and comes out as `"next_carry..."`.

    Any other gets a `jax.export` program. `jax.export.deserialize(data).call(obs)` then maps
    `[batch, ...]` to actions, on a CPU, GPU or TPU. A policy with memory is
    `call(obs, carry) -> (action, carry)`, from a carry of zeros.

    Where the algorithm `plays_mixed`, the model draws afresh in each call, and the program takes a
    key first. The model's `doc_string`, or the program's `fun_name`, says which env and wrappers
    the observations must come from.
    """
    file = POLICY.checked(path)
    check_single(run)
    algo, state = strong_types(run.algo), jax.device_get(run.state)

    def act(key: jax.Array, obs: Any, carry: Any = None) -> tuple[Any, Any]:
        # One observation at a time, so that no network has to handle a batch of unknown size.
        obs, carry = jax.tree.map(lambda x: x[None], (obs, carry))
        decision = algo.act(key, state, obs, carry=carry)
        return jax.tree.map(lambda x: x[0], (decision.action, decision.carry))

    obs = jax.eval_shape(lambda: zeros(state.spec.observation))
    _, carry = jax.eval_shape(act, jax.random.key(0), obs)
    write = _as_onnx if file.suffix.lower() == ONNX else _as_program
    data = write(act, obs, carry, expects(run), algo.plays_mixed)
    with replacing(file) as draft:
        draft.write_bytes(data)


def _as_onnx(act: Callable[..., Any], obs: Any, carry: Any, doc: str, is_mixed: bool) -> bytes:
    def named(key: jax.Array, inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(("action", "next_carry"), act(key, **inputs), strict=True))

    return serialized(named, OrderedDict(obs=obs, carry=carry), doc, is_mixed)


def _as_program(act: Callable[..., Any], obs: Any, carry: Any, doc: str, is_mixed: bool) -> bytes:
    def batched(*given: Any) -> Any:
        if is_mixed:
            keys = jax.random.split(given[0], jax.tree.leaves(given[1])[0].shape[0])
            action, after = jax.vmap(act)(keys, *given[1:])
        else:
            action, after = jax.vmap(partial(act, jax.random.key(0)))(*given)
        return action if after is None else (action, after)

    batch, inputs = jax.export.symbolic_shape("batch"), [obs] if carry is None else [obs, carry]
    inputs = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*batch, *x.shape), x.dtype), inputs)
    batched.__name__ = doc
    exporter = jax.export.export(jax.jit(batched), platforms=("cpu", "cuda", "rocm", "tpu"))
    return bytes(exporter(*[jax.random.key(0)] * is_mixed, *inputs).serialize())


def expects(run: Run) -> str:
    """Return a line that says what the run's policy must be shown."""

    def call(wrapper: Any) -> str:
        fields = ((name, getattr(wrapper, name)) for name in field_types(type(wrapper)))
        shown = (f"{k}={name_of(x) if callable(x) else x}" for k, x in fields if x is not None)
        return f"{type(wrapper).__name__}({', '.join(shown)})"

    env = " then ".join([run.env.name, *map(call, wrappers_of(run.env))])
    return f"A policy for {env}, with {sizes_of(run.state.spec)}"
