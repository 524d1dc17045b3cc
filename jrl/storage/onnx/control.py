"""Calls, branches and loops, which are written out, so that the graph has no subgraphs."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jrl.storage.onnx.graph import Rule, Step, Unsupported

_CALLS = {
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}


def _call(param: str, step: Step, *operands: Any) -> list[Any]:
    return step.follow(step.params[param], *operands)


def _expand(step: Step, *operands: Any) -> list[Any]:
    """Later versions of JAX keep some functions as one step, which knows its own formula."""
    whole = step.params["_prim"]
    return step.inline(lambda *x: whole.expand(*jax.tree.unflatten(whole.in_tree, x)), *operands)


def _platform(step: Step) -> Any:
    """The default branch is the one that is tuned for no device."""
    platforms = step.params["platforms"]
    return np.array(platforms.index(None) if None in platforms else step.bind(), np.int32)


def _cond(step: Step, index: Any, *operands: Any) -> list[Any]:
    branches = step.params["branches"]
    if isinstance(index, np.ndarray):
        return step.follow(branches[int(index)], *operands)
    results = zip(*(step.follow(branch, *operands) for branch in branches), strict=True)
    return [step.inline(lax.select_n, index, *cases)[0] for cases in results]


def _scan(step: Step, *operands: Any) -> list[Any]:
    params = step.params
    if "ft_in" in params:  # Later versions of JAX give the groups, and not their sizes.
        first, count, _ = map(len, params["ft_in"].unpack())
    else:
        first, count = params["num_consts"], params["num_carry"]
    fixed, carry, inputs = operands[:first], operands[first:][:count], operands[first + count :]
    outputs = {}
    for time in range(params["length"])[:: -1 if params["reverse"] else 1]:
        now = step.inline(partial(_at, time), *inputs)
        results = step.follow(params["jaxpr"], *fixed, *carry, *now)
        carry, outputs[time] = tuple(results[:count]), results[count:]
    series = zip(*(outputs[time] for time in sorted(outputs)), strict=True)
    return [*carry, *(step.inline(_stacked, *each)[0] for each in series)]


def _at(time: int, *inputs: Array) -> list[Array]:
    return [lax.index_in_dim(x, time, keepdims=False) for x in inputs]


def _stacked(*each: Array) -> Array:
    return jnp.concatenate([x[None] for x in each])


def _while(step: Step, *operands: Any) -> list[Any]:
    params = step.params
    first, last = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = list(operands[last:])
    while True:
        (goes_on,) = step.follow(params["cond_jaxpr"], *operands[:first], *carry)
        if not isinstance(goes_on, np.ndarray):
            raise Unsupported("with a number of rounds that varies")
        if not goes_on:
            return carry
        carry = step.follow(params["body_jaxpr"], *operands[first:last], *carry)


RULES: dict[str, Rule] = {
    **{name: partial(_call, param) for name, param in _CALLS.items()},
    "call_hi_primitive": _expand,
    "cond": _cond,
    "platform_index": _platform,
    "scan": _scan,
    "while": _while,
}
