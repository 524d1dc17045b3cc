"""The one JAX primitive through which the kernel's operations go under any transformation."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jrl.core import mesh


@dataclass(frozen=True)
class Operation:
    """A function of float32 arrays. Its formula is plain JAX, and runs where the kernel cannot."""

    instructions: str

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
        return _operation_p.bind(*cast, operation=self)

    def shapes(self, *operands: Any) -> list[tuple[int, ...]]:
        """Return the shapes of the results."""
        raise NotImplementedError

    def by_formula(self, *operands: Array) -> list[Array]:
        raise NotImplementedError

    def by_kernel(self, *operands: Array) -> list[Array]:
        raise NotImplementedError

    def on_devices(self, *operands: Array) -> list[Array]:
        """`by_kernel` in a run on several devices. By default each does all of it."""
        return mesh.on_each(self.by_kernel, mesh.WHOLE, mesh.WHOLE)(*operands)

    def batch(self, operands: Any, axes: Any) -> tuple[list[Array], list[int]]:
        """The rule for `vmap`."""
        raise NotImplementedError

    def transpose(self, gradients: Any, *operands: Any) -> list[Any]:
        """The rule for `grad`, which only an operation that `jvp` leaves behind needs."""
        raise NotImplementedError

    def jvp(self, operands: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
        """The rule for `jvp`: by default, the formula's derivative."""
        moving = moving_of(tangents)

        def function(moved: dict[int, Array]) -> list[Array]:
            return self.by_formula(*(dict(enumerate(operands)) | moved).values())

        return jax.jvp(function, ({place: operands[place] for place in moving},), (moving,))


def moving_of(tangents: Any) -> dict[int, Array]:
    """Return the tangents that are not known to be zero, by their places."""
    return {place: x for place, x in enumerate(tangents) if type(x) is not ad.Zero}


def _types(*operands: Any, operation: Operation) -> list[Any]:
    like, whole = operands[0], operands[0].sharding.update(spec=jax.P())
    shapes = operation.shapes(*operands)
    return [like.update(shape=shape, sharding=whole, weak_type=False) for shape in shapes]


def _lower(context: Any, *operands: Any, operation: Operation, on_cpu: bool = False) -> Any:
    module = context.module_context
    # XLA cannot split the kernel over devices by itself, and an exported program cannot load it.
    is_whole = getattr(module.axis_context, "num_devices", 1) == 1
    is_ours = (
        on_cpu and (is_whole or mesh.count() > 1) and not module.lowering_parameters.for_export
    )
    has_work = all(x.size for x in context.avals_in)
    way = operation.on_devices if is_ours and has_work else operation.by_formula
    return mlir.lower_fun(way)(context, *operands)


@functools.partial(jax.jit, static_argnames="operation")
def _compiled(*operands: Array, operation: Operation) -> list[Array]:
    return operation(*operands)


def _eagerly(*operands: Array, operation: Operation) -> list[Array]:
    with jax.disable_jit(False):
        return _compiled(*operands, operation=operation)


_operation_p = Primitive("kernel_operation")
_operation_p.multiple_results = True
_operation_p.def_impl(_eagerly)
_operation_p.def_abstract_eval(_types)
ad.primitive_jvps[_operation_p] = lambda *given, operation: operation.jvp(*given)
ad.primitive_transposes[_operation_p] = lambda *given, operation: operation.transpose(*given)
batching.primitive_batchers[_operation_p] = lambda *given, operation: operation.batch(*given)
mlir.register_lowering(_operation_p, _lower)
mlir.register_lowering(_operation_p, functools.partial(_lower, on_cpu=True), "cpu")
