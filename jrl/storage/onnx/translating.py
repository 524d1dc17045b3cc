"""Walking a jaxpr: what is known is computed now, and the rest goes to its rule."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from jrl.storage.onnx import control, elementwise, indexing, layout, products, reductions
from jrl.storage.onnx.chance import Chance, Draws
from jrl.storage.onnx.formulas import FORMULAS
from jrl.storage.onnx.graph import Graph, Rows, Step, Unsupported, held

RULES = elementwise.RULES | indexing.RULES | layout.RULES | products.RULES | reductions.RULES


class Translator:
    """Adds JAX functions to `graph`. A value is `Rows`, `Chance` or a constant."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._draws = graph, Draws(graph)
        # The steps under way, from the outermost.
        self._trail: list[JaxprEqn] = []

    def inline(self, function: Callable[..., Any], *values: Any) -> list[Any]:
        """Return the leaves of `function(*values)`. What they do not need is left out."""
        types = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in map(_plain, values))
        traced = jax.make_jaxpr(function)(*types)
        jaxpr, _ = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals), instantiate=True)
        return self._walk(jaxpr, traced.consts, values)

    def follow(self, jaxpr: Any, *values: Any) -> list[Any]:
        """Return the results of a jaxpr, closed or not."""
        return self._walk(getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ()), values)

    def _walk(self, jaxpr: Any, consts: Any, values: Any) -> list[Any]:
        def read(atom: Any) -> Any:
            is_literal = isinstance(atom, Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else known[atom]

        known = dict(zip(jaxpr.constvars, map(_constant, consts), strict=True))
        known |= zip(jaxpr.invars, values, strict=True)
        # A step with no result, such as a debugging print, cannot change an action.
        for eqn in (eqn for eqn in jaxpr.eqns if eqn.outvars):
            self._trail.append(eqn)
            try:
                results = self._apply(eqn, [read(atom) for atom in eqn.invars])
            except Unsupported as error:
                raise ValueError(self._refusal(*error.args)) from None
            known |= zip(eqn.outvars, results, strict=True)
            self._trail.pop()
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, eqn: JaxprEqn, operands: list[Any]) -> list[Any]:
        types: list[Any] = [var.aval for var in eqn.outvars]
        name, bind = eqn.primitive.name, partial(eqn.primitive.bind, **eqn.params)
        step = Step(self._graph, eqn.params, types[0], bind, self.inline, self.follow)
        varies, is_random = (any(isinstance(x, kind) for x in operands) for kind in (Rows, Chance))
        if name in control.RULES:
            results = control.RULES[name](step, *operands)
        elif eqn.effects:
            raise Unsupported()
        elif is_random and name == "random_bits":
            results = self._draws.bits(operands[0], types[0])
        elif is_random and varies:
            raise Unsupported("on a random key and the observation together")
        elif not varies:
            folded = map(_constant, jax.tree.leaves(bind(*map(_plain, operands))))
            return [Chance(x) if is_random else x for x in folded]
        elif name in FORMULAS:
            results = self.inline(partial(FORMULAS[name], **eqn.params), *operands)
        elif name not in RULES:
            raise Unsupported()
        elif any(each.size for each in types):
            results = RULES[name](step, *operands)
        else:
            results = [""] * len(types)
        results = results if isinstance(results, list) else [results]
        return [_value(x, each) for x, each in zip(results, types, strict=True)]

    def _refusal(self, kind: str = "") -> str:
        # A formula's own steps mean nothing to the user.
        names = [eqn.primitive.name for eqn in self._trail]
        depth = next((i for i, x in enumerate(names) if x not in control.RULES), len(names) - 1)
        scopes = (str(eqn.source_info.name_stack) for eqn in self._trail[: depth + 1])
        where = "/".join(filter(None, scopes))
        way_out = "" if "callback" in names[depth] else ", or export to a .jax file"
        return (
            f"The policy uses the JAX operation {f'`{names[depth]}` {kind}'.strip()}"
            f"{where and f' in {where}'}, which jrl cannot write as ONNX. "
            f"Compute that step with other operations{way_out}."
        )


def _plain(x: Any) -> Any:
    return x.stand_in if isinstance(x, Chance) else x


def _constant(x: Any) -> Any:
    is_key = jax.dtypes.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key)
    return x if is_key else np.asarray(x, jax.typeof(x).dtype)


def _value(result: Any, like: Any) -> Any:
    if not isinstance(result, str):
        return result
    held(like.dtype)
    # An empty tensor is known in advance, and ONNX could not tell the batch's size from it.
    return Rows(result, like.shape, like.dtype) if like.size else np.zeros(like.shape, like.dtype)
