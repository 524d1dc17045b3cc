"""The model's inputs and outputs, and its file."""

import collections
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jrl.core.extras import extra
from jrl.storage.onnx.chance import Chance
from jrl.storage.onnx.graph import FLOAT, Graph, Node, Rows, Unsupported, held
from jrl.storage.onnx.translating import Translator

OPSET, IR_VERSION = 18, 8


def serialized(
    function: Callable[[jax.Array, Any], Any], inputs: Any, doc: str, is_random: bool
) -> bytes:
    """Return the model of `function(key, inputs)`, which maps one row to one row.

    Inputs and outputs are dicts of pytrees, whose leaves are named by their paths, as `obs.goal`.
    The key is a fixed one, unless the model `is_random`.
    """
    onnx, key = extra("onnx", "onnx"), jax.random.key(0)
    given, outputs = _named(inputs), _named(jax.eval_shape(function, key, inputs))
    graph, structure = Graph(next(iter(given))), jax.tree.structure(inputs)
    results = Translator(graph).inline(
        lambda key, *leaves: function(key, jax.tree.unflatten(structure, leaves)),
        Chance(key) if is_random else key,
        *(_entering(graph, name, x) for name, x in given.items()),
    )
    for name, x in zip(outputs, results, strict=True):
        if isinstance(x, Chance):
            raise ValueError(f"{name} is a random key, which ONNX has not. Draw from it instead.")
        graph.nodes.append(Node("Cast", [graph.rows(x).name], [name], {"to": _outer(x.dtype)}))
    return _written(onnx, graph, given, outputs, doc)


def _named(tree: Any) -> dict[str, Any]:
    paths, leaves = zip(*jax.tree.leaves_with_path(tree), strict=True)
    names = [jax.tree_util.keystr(path, simple=True, separator=".") for path in paths]
    for name in (name for name, count in collections.Counter(names).items() if count > 1):
        raise ValueError(f"Two parts would both be named {name}. Take the dot out of that key.")
    for name, x in zip(names, leaves, strict=True):
        try:
            held(x.dtype)
        except Unsupported:
            raise ValueError(
                f"{name} has the type {x.dtype}, which jrl cannot write as ONNX. "
                "Give it another, or export to a .jax file."
            ) from None
    return dict(zip(names, leaves, strict=True))


def _outer(dtype: Any) -> np.dtype:
    """Return the type of an input or an output. NumPy has no bfloat16."""
    return np.dtype(dtype) if np.dtype(dtype).kind in "biuf" else FLOAT


def _entering(graph: Graph, name: str, x: Any) -> Rows | np.ndarray:
    if not x.size:
        return np.zeros(x.shape, x.dtype)
    is_held = held(x.dtype) == _outer(x.dtype)
    return Rows(name if is_held else graph.op("Cast", name, to=held(x.dtype)), x.shape, x.dtype)


def _written(
    onnx: Any, graph: Graph, inputs: dict[str, Any], outputs: dict[str, Any], doc: str
) -> bytes:
    helper, type_of = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype

    def node(each: Node) -> Any:
        given = {k: type_of(x) if k == "to" else x for k, x in each.attributes.items()}
        return helper.make_node(each.kind, each.inputs, each.outputs, each.outputs[0], **given)

    def declared(tensors: dict[str, Any]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, type_of(_outer(x.dtype)), ["batch", *x.shape])
            for name, x in tensors.items()
        ]

    nodes, constants = graph.needed(list(outputs))
    weights = [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()]
    model = helper.make_model(
        helper.make_graph(map(node, nodes), "policy", declared(inputs), declared(outputs), weights),
        doc_string=doc,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="jrl",
    )
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()
