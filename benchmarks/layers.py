"""Time single layers on the kernel and on XLA: `python -m benchmarks.layers [LAYER ...]`."""

import os
import time
from statistics import median
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import report
from benchmarks.arguments import choose
from jrl.kernel.layers import convolve, dense, layer_norm


def linear(activation):
    return lambda x, w, b: dense([x], w, b, activation)


def convolution(stride, padding):
    return lambda x, w, b: convolve(x, w, b, (stride, stride), padding, "relu")


def normed(x, scale, bias):
    return layer_norm(x, scale, bias, 1e-3, "relu")


# Each has its function, and the shapes of its input and its weights.
LAYERS = {
    "dense 1 x 64 x 64": (linear("relu"), (1, 64), (64, 64)),
    "dense 128 x 4 x 120": (linear("relu"), (128, 4), (4, 120)),
    "dense 128 x 120 x 84": (linear("relu"), (128, 120), (120, 84)),
    "dense 128 x 84 x 2": (linear("linear"), (128, 84), (84, 2)),
    "dense 256 x 64 x 1": (linear("linear"), (256, 64), (64, 1)),
    "dense 256 x 64 x 5": (linear("linear"), (256, 64), (64, 5)),
    "dense 256 x 3 x 2": (linear("linear"), (256, 3), (3, 2)),
    "dense 256 x 64 x 64, tanh": (linear("tanh"), (256, 64), (64, 64)),
    "dense 32 x 1024 x 128": (linear("relu"), (32, 1024), (1024, 128)),
    "dense 256 x 256 x 256": (linear("relu"), (256, 256), (256, 256)),
    "dense 8192 x 64 x 64": (linear("relu"), (8192, 64), (64, 64)),
    "dense 512 x 400 x 400": (linear("relu"), (512, 400), (400, 400)),
    "LayerNorm 256 x 128": (normed, (256, 128), (128,)),
    "LayerNorm 8192 x 8": (normed, (8192, 8), (8,)),
    "LayerNorm 8192 x 256": (normed, (8192, 256), (256,)),
    "convolution, MinAtar's": (convolution(1, "valid"), (32, 10, 10, 4), (3, 3, 4, 16)),
    "convolution, Atari's first": (convolution(4, "valid"), (32, 84, 84, 4), (8, 8, 4, 32)),
    "convolution, Atari's second": (convolution(2, "same"), (32, 20, 20, 32), (4, 4, 32, 64)),
}


def timer(name, backward, kernel):
    """Return a function that gives the seconds of one pass, within a compiled loop."""
    layer, x, w = LAYERS[name]
    draw = np.random.default_rng(0).standard_normal
    arguments = [jnp.asarray(draw(shape, np.float32)) for shape in (x, w, w[-1:])]

    def turn(_, carry):
        arguments, dy, _ = carry
        y, pull = jax.vjp(layer, *arguments)
        results = (y, pull(dy)) if backward else y
        # The barrier keeps XLA from moving the work out of the loop.
        return *jax.lax.optimization_barrier((arguments, dy)), results

    with mock.patch.dict(os.environ, JRL_KERNEL=kernel):
        start = turn(0, (arguments, jnp.ones_like(layer(*arguments)), None))
        loop = jax.jit(lambda n, start: jax.lax.fori_loop(0, n, turn, start))
        loop = loop.lower(1, start).compile()

    def seconds(turns):
        began = time.perf_counter()
        jax.block_until_ready(loop(turns, start))
        return (time.perf_counter() - began) / turns

    turns = max(2, round(0.05 / seconds(max(2, round(0.005 / seconds(2))))))
    return lambda: seconds(turns)


def measure(name, backward, rounds):
    timers = [timer(name, backward, kernel) for kernel in ("auto", "off")]
    laps = [[each() for each in timers] for _ in range(rounds)]
    return f"{1e6 * median(ours for ours, _ in laps):,.1f}", f"{median(b / a for a, b in laps):.2f}"


def main():
    args = choose(__doc__, LAYERS, rounds=5)
    rows = {
        name: [*measure(name, False, args.rounds), *measure(name, True, args.rounds)]
        for name in args.names
    }
    header = "Layer", "Forward, µs", "XLA's time over it", "With gradients, µs", "XLA's over it"
    table = [[name, *row] for name, row in report.record("layers", rows).items()]
    report.write_table("kernel.md", "layers", header, table)


if __name__ == "__main__":
    main()
