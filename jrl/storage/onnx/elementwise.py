"""Rules for arithmetic, comparisons, logic and casts."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jrl.storage.onnx.graph import BOOL, FLOAT, INT, Rows, Rule, Step, Value, held

_WIDE = np.dtype("uint64")
_OF_FLOATS = {
    name: name.capitalize()
    for name in (
        "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "exp",
        "floor", "log", "pow", "sin", "sinh", "sqrt", "tan", "tanh",
    )
} | {"logistic": "Sigmoid"}  # fmt: skip
_OF_NUMBERS = {
    name: name.capitalize() for name in ("abs", "add", "max", "min", "mul", "neg", "sign", "sub")
} | {"add_any": "Add"}
_COMPARISONS = {
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
}


def _aligned(step: Step, x: Value, dtype: np.dtype) -> str:
    """ONNX lines up the last axes, which suits constants but not a scalar for each row."""
    name = step.graph.cast(x, dtype)
    is_scalar = isinstance(x, Rows) and x.ndim < step.out.ndim
    return step.graph.reshape(name, (1,) * step.out.ndim) if is_scalar else name


def _arithmetic(kind: str, step: Step, *operands: Value) -> str:
    graph, dtype = step.graph, INT if step.out.dtype == BOOL else step.out.dtype
    result = graph.op(kind, *(_aligned(step, x, dtype) for x in operands))
    return graph.wrapped(result, dtype) if dtype == step.out.dtype else _as_flags(step, result)


def _as_flags(step: Step, name: str) -> str:
    return step.graph.op("Cast", name, to=BOOL)


def _compare(kind: str, step: Step, x: Value, y: Value) -> str:
    dtype = INT if x.dtype == BOOL else x.dtype
    return step.graph.op(kind, _aligned(step, x, dtype), _aligned(step, y, dtype))


def _logic(kind: str, step: Step, *operands: Value) -> str:
    if step.out.dtype != BOOL:
        return _arithmetic(f"Bitwise{kind}", step, *operands)
    return step.graph.op(kind, *(_aligned(step, x, BOOL) for x in operands))


def _shift(direction: str, step: Step, x: Value, places: Value) -> str:
    graph, unsigned = step.graph, np.dtype(f"uint{8 * x.dtype.itemsize}")
    bits, count = (
        graph.op("Cast", graph.op("Cast", _aligned(step, each, x.dtype), to=unsigned), to=_WIDE)
        for each in (x, places)
    )
    shifted = graph.op("Cast", graph.op("BitShift", bits, count, direction=direction), to=x.dtype)
    return graph.op("Cast", shifted, to=held(x.dtype))


def _divide(step: Step, x: Value, y: Value) -> str | list[Value]:
    if held(x.dtype) == FLOAT:
        return _arithmetic("Div", step, x, y)
    # A runtime stops at a division by zero, even in a branch that the row does not take.
    (divisor,) = step.inline(lambda y: jnp.where(y == 0, 1, y), y)
    quotient = Rows(_arithmetic("Div", step, x, divisor), step.out.shape, x.dtype)
    return step.inline(lambda q, y: jnp.where(y == 0, ~jnp.zeros_like(q), q), quotient, y)


def _remainder(step: Step, x: Value, y: Value) -> str | list[Value]:
    if held(x.dtype) != FLOAT:
        return step.inline(lambda x, y: x - y * jax.lax.div(x, y), x, y)
    return step.graph.op("Mod", _aligned(step, x, FLOAT), _aligned(step, y, FLOAT), fmod=1)


def _round(step: Step, x: Rows) -> str | list[Value]:
    if step.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return step.graph.op("Round", x)
    return step.inline(lambda x: jnp.sign(x) * jnp.floor(jnp.abs(x) + 0.5), x)


def _select(step: Step, which: Value, *cases: Value) -> str:
    graph, dtype = step.graph, INT if step.out.dtype == BOOL else step.out.dtype
    result, *others = (_aligned(step, x, dtype) for x in cases)
    chosen = _aligned(step, which, which.dtype)
    for index, case in enumerate(others, 1):
        number = np.array(index, which.dtype)
        is_it = chosen if which.dtype == BOOL else graph.op("Equal", chosen, number)
        result = graph.op("Where", is_it, case, result)
    return result if dtype == step.out.dtype else _as_flags(step, result)


def _convert(step: Step, x: Rows) -> str:
    graph, dtype = step.graph, step.out.dtype
    if held(x.dtype) == FLOAT and jnp.issubdtype(dtype, jnp.integer):
        # JAX saturates, where ONNX leaves the result open.
        low, high = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], FLOAT)
        high = high if int(high) == np.iinfo(dtype).max else np.nextafter(high, low)
        return graph.op("Cast", graph.op("Clip", x, low, high), to=held(dtype))
    return graph.wrapped(graph.cast(x, dtype), dtype)


RULES: dict[str, Rule] = {
    **{name: partial(_arithmetic, kind) for name, kind in (_OF_FLOATS | _OF_NUMBERS).items()},
    **{name: partial(_compare, kind) for name, kind in _COMPARISONS.items()},
    **{name: partial(_logic, name.capitalize()) for name in ("and", "not", "or", "xor")},
    "convert_element_type": _convert,
    "div": _divide,
    "rem": _remainder,
    "round": _round,
    "select_n": _select,
    "shift_left": partial(_shift, "LEFT"),
    "shift_right_logical": partial(_shift, "RIGHT"),
}
