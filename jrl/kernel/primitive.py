"""A layer as a JAX primitive, which `jit`, `vmap`, `jvp` and `grad` transform to any depth.

One primitive has three passes. The derivative of "value" is "push", which `grad` transposes into
"pull". The kernel runs "value" and "pull". All else comes from the layer's formula.

| Pass | Operands | Results |
|---|---|---|
| value | x, weights, bias | y |
| push | those, y, and the tangents of the `moving` ones | y's tangent |
| pull | those, y, and y's gradient | the gradients of the `moving` ones |
"""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jrl.kernel.formulas import ACTIVATIONS, Layer
from jrl.kernel.library import TARGET


class Call(NamedTuple):
    """One pass of `layer`. Its arguments at the places `moving` have derivatives."""

    layer: Layer
    instructions: str
    kind: Literal["value", "push", "pull"] = "value"
    moving: tuple[int, ...] = ()

    def __call__(self, *operands: Array) -> list[Array]:
        types = [jax.typeof(x) for x in operands]
        if any(each.sharding.mesh.explicit_axes for each in types):
            return self.by_formula(*operands)
        # Within `shard_map`, the transpose of this cast sums a gradient over the devices.
        varying = [each.manual_axis_type.varying for each in types]
        lacking = (tuple(frozenset().union(*varying) - own) for own in varying)
        cast = (
            jax.lax.pcast(x, axes, to="varying") if axes else x
            for x, axes in zip(operands, lacking, strict=True)
        )
        return _layer_p.bind(*cast, call=self)

    def shapes(self, *operands: Any) -> list[tuple[int, ...]]:
        """Return the shapes of the results. Each member of the stacks has a gradient of its own."""
        members = np.broadcast_shapes(*(x.shape[:-2] for x in operands))
        if self.kind == "pull":
            return [(*members, *operands[place].shape[-2:]) for place in self.moving]
        return [(*members, operands[0].shape[-2], self.layer.width(operands[1].shape[-1]))]

    def by_formula(self, *operands: Array) -> list[Array]:
        arguments, derivatives, shapes = operands[:3], operands[4:], self.shapes(*operands)

        def function(*moving: Array) -> Array:
            return self.layer(*(dict(enumerate(arguments)) | self._places(moving)).values())

        def spread(x: Array) -> Array:
            return jnp.broadcast_to(x, (*shapes[0][:-2], *x.shape[-2:]))

        if self.kind == "value":
            return [function()]
        moving = tuple(spread(arguments[place]) for place in self.moving)
        if self.kind == "push":
            return [jax.jvp(function, moving, tuple(map(spread, derivatives)))[1]]
        return list(jax.vjp(function, *moving)[1](spread(derivatives[0])))

    def by_kernel(self, *operands: Array) -> list[Array]:
        layer, shapes = self.layer, self.shapes(*operands)
        if self.kind == "pull":
            # The kernel skips a gradient that has no room, and counts the members by y.
            shapes = [self._places(shapes).get(place, (0,)) for place in range(3)]
            y = jnp.broadcast_to(operands[3], Call(layer, "").shapes(*operands)[0])
            operands = *operands[:3], y, operands[4]
        results = jax.ffi.ffi_call(TARGET, [jax.ShapeDtypeStruct(s, jnp.float32) for s in shapes])(
            *operands,
            activation=np.int32(list(ACTIVATIONS).index(layer.activation)),
            epsilon=np.float32(layer.epsilon),
            instructions=self.instructions,
            layer=layer.kind,
            window=np.array(layer.window or [0], np.int64),
        )
        return [results[place] for place in self.moving or (0,)]

    def _places(self, values: Sequence[Any]) -> dict[int, Any]:
        return dict(zip(self.moving, values, strict=True))


def _types(*operands: Any, call: Call) -> list[Any]:
    like = operands[0]
    sharding = like.sharding.update(spec=jax.P())
    return [
        like.update(shape=s, sharding=sharding, weak_type=False) for s in call.shapes(*operands)
    ]


def _jvp(operands: Any, tangents: Any, *, call: Call) -> Any:
    if call.kind != "value":
        return jax.jvp(call.by_formula, tuple(operands), tuple(map(ad.instantiate_zeros, tangents)))
    moving = {i: tangent for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero}
    y = call(*operands)
    return y, call._replace(kind="push", moving=tuple(moving))(*operands, *y, *moving.values())


def _transpose(gradients: Any, *operands: Any, call: Call) -> list[Any]:
    linear = operands[4:]
    other = call._replace(kind="pull" if call.kind == "push" else "push")
    results = other(*operands[:4], *map(ad.instantiate_zeros, gradients))

    def summed(result: Array, operand: Any) -> Array | None:
        if not ad.is_undefined_primal(operand):
            return None
        shared = [axis for axis, n in enumerate(operand.aval.shape) if n != result.shape[axis]]
        return result.sum(shared, keepdims=True) if shared else result

    return [None] * 4 + list(map(summed, results, linear))


def _batch(operands: Any, axes: Any, *, call: Call) -> Any:
    (x, *others), (axis, *other_axes) = operands, axes
    if call.kind == "value" and other_axes == [None, None] and others[1].shape[-2] == 1:
        # More inputs for the same params are more rows, of one product and one gradient.
        x = jnp.moveaxis(x, axis, -3)
        (y,) = call(x.reshape(*x.shape[:-3], -1, x.shape[-1]), *others)
        return [y.reshape(*y.shape[:-2], *x.shape[-3:-1], y.shape[-1])], [x.ndim - 3]
    pairs = zip(operands, axes, strict=True)
    results = call(*(x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs))
    return results, [0] * len(results)


def _lower(context: Any, *operands: Any, call: Call, platform: str | None = None) -> Any:
    module = context.module_context
    # XLA cannot split the kernel over devices by itself, and an exported program cannot load it.
    is_whole = getattr(module.axis_context, "num_devices", 1) == 1
    is_ours = platform == "cpu" and is_whole and not module.lowering_parameters.for_export
    has_work = all(x.size for x in context.avals_in)
    way = call.by_kernel if is_ours and has_work and call.kind != "push" else call.by_formula
    return mlir.lower_fun(way)(context, *operands)


@functools.partial(jax.jit, static_argnames="call")
def _compiled(*operands: Array, call: Call) -> list[Array]:
    return call(*operands)


def _eagerly(*operands: Array, call: Call) -> list[Array]:
    with jax.disable_jit(False):
        return _compiled(*operands, call=call)


_layer_p = Primitive("layer_pass")
_layer_p.multiple_results = True
_layer_p.def_impl(_eagerly)
_layer_p.def_abstract_eval(_types)
ad.primitive_jvps[_layer_p] = _jvp
ad.primitive_transposes[_layer_p] = _transpose
batching.primitive_batchers[_layer_p] = _batch
mlir.register_lowering(_layer_p, _lower)
mlir.register_lowering(_layer_p, functools.partial(_lower, platform="cpu"), "cpu")
