"""Each rule of the ONNX builder, held to JAX on rows `[4, 6]`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import stats

from jrl.storage.onnx import serialized
from tests.storage.onnx_models import assert_agree, named, results_of, session_of

TABLE = np.arange(30, dtype=np.float32).reshape(10, 3) / 7
KERNEL = np.float32(np.random.default_rng(0).normal(size=(4, 1, 2)))


def whole(x, dtype=jnp.int32):
    return (x * 4).astype(jnp.int32).astype(dtype)


def index(x):
    """Some are out of every range."""
    return whole(x[0])


def convolved(x, *args, **options):
    return lax.conv_general_dilated(
        x.reshape(2, 2, 6), KERNEL, *args, feature_group_count=2, **options
    )


def summing(total, x):
    return total / 2 + x, total * x


CASES = {
    "functions": lambda x: [
        *(f(x) for f in (jnp.sin, jnp.cos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.cbrt)),
        *(f(x) for f in (jnp.exp2, jnp.expm1, lax.erf, lax.erfc, jnp.ceil, jnp.sign, jnp.square)),
        *(f(x / 5) for f in (jnp.tan, jnp.arcsin, jnp.arccos, jnp.arctanh, jnp.log1p)),
        *(jnp.arccosh(1.5 + x**2), lax.rsqrt(1 + x**4), x**-3, x**0, jnp.abs(x) ** x[0, 0]),
        *(
            jnp.arctan2(x, x[::-1]),
            jnp.arctan2(jnp.floor(x), jnp.abs(jnp.floor(x.T.reshape(4, 6)))),
        ),
        *(lax.clamp(x[0, 0], x, 9.0), x % 0.7, jnp.fmod(x, 0.7), lax.stop_gradient(x)),
    ],
    "small and infinite values": lambda x: [
        *(1e9 * f(x * 1e-9) for f in (jnp.log1p, jnp.expm1)),
        *(f(x / jnp.floor(x)) for f in (jnp.isfinite, jnp.nan_to_num, jax.nn.softplus)),
        jnp.isnan(jnp.log(x)),
        lax.erf_inv(jnp.clip(x, -1, 1)),
        lax.erf_inv(1 - 2.0 ** -jnp.abs(whole(x) * 2).clip(1, 24)),
    ],
    "rounding and casts": lambda x: [
        *(f(whole(x) / 2) for f in (jnp.round, lax.round)),
        *((x * 200).astype(dtype) for dtype in (jnp.uint8, jnp.int8, jnp.int16, jnp.uint32)),
        *(whole(x).astype(dtype) for dtype in (bool, jnp.uint8, jnp.uint32, jnp.float16)),
    ],
    "integers": lambda x: [
        result
        for dtype in (jnp.int32, jnp.uint8, jnp.int8, jnp.uint32)
        for i, j in [(whole(x, dtype), whole(x[::-1], dtype))]
        for result in (
            *(i * 100 + j, i - j, -i, jnp.abs(i), jnp.maximum(i, j), jnp.minimum(i, j), i < j),
            *(i // j, i % j, lax.div(i, j), lax.rem(i, j), jnp.sign(i), i**2),
            *(i & j, i | j, i ^ j, ~i, i << 3, i >> 2, i >> j, i << j, i.max(0), i.argmin(1)),
            *(i.sum(0, dtype), i @ j.T, jnp.cumsum(i, 1, dtype), jnp.where(i > j, i, j)),
        )
    ],
    "flags": lambda x: [
        result
        for a, b in [(x > 0, x[::-1] > 0.5)]
        for result in (
            *(a & b, a | b, a ^ b, ~a, a == b, a < b, a.any(0), a.all(0), a.argmax(1), a @ b.T),
            *(jnp.where(a, b, ~b), jnp.maximum(a, b), jnp.pad(a, 1), a.at[index(x)].set(True)),
        )
    ],
    "bits": lambda x: [
        lax.bitcast_convert_type(whole(x, jnp.uint32) * np.uint32(0x0A3D70A4), dtype)
        for dtype in (jnp.float32, jnp.int32)
    ],
    "layout": lambda x: [
        *(x.T, x[1:, ::2], x[::-1], jnp.tile(x, (2, 3)), jnp.roll(x, 2, 1), x.repeat(2, 0)),
        *(*jnp.split(x, [1, 1, 4], 1), *jnp.unstack(x), jnp.stack([x, 2 * x], 1), jnp.tril(x)),
        *(jnp.pad(x, ((1, 0), (2, 3)), mode) for mode in ("constant", "edge", "reflect", "wrap")),
        *(lax.pad(x, 7.0, [(1, -1, 2), (-2, 0, 0)]), lax.pad(TABLE, x[0, 0], [(1, 1, 0)] * 2)),
        *(lax.reshape(x, (3, 8), (1, 0)), jnp.broadcast_to(x[0, 0], (2, 3)), x[:0].sum()),
        *(jnp.concatenate([x[:, :3], TABLE, x[:0, :3]]), jnp.float32(3), TABLE, x, x),
    ],
    "reading": lambda x: [
        *(x[index(x)], x[:, index(x)], x[index(x), index(x[1:])], x[np.array([3, 0, 9])]),
        *(jnp.take(TABLE, index(x), 0, mode=mode) for mode in ("fill", "clip", "wrap")),
        *(jnp.take_along_axis(x, whole(x[:, :2]), 1), x[index(x)[0]], x[1, index(x)[1]]),
        *(lax.dynamic_slice(x, (index(x)[0], 1), (2, 3)), jnp.asarray(TABLE)[index(x)[0]]),
        jax.vmap(lambda row, i: lax.dynamic_slice(row, [i], [2]))(x, index(x)[:4]),
    ],
    "writing": lambda x: [
        *(x.at[1].set(0), x.at[:, 2:4].add(x[:, :2]), x.at[index(x)[0], 1:].set(x[0, 1:])),
        *(getattr(x[1].at[index(x)], name)(x[2]) for name in ("add", "mul", "max", "min")),
        *(x[1].at[index(x)].add(1, mode="clip"), jnp.zeros(5).at[index(x)[0]].set(1)),
        lax.dynamic_update_slice(x, x[:2, :2], (index(x)[0], index(x)[1])),
        jax.vmap(lambda row, i: row.at[i].set(9))(x, index(x)[:4]),
    ],
    "products": lambda x: [
        *(x @ x.T, TABLE[:4].T @ x, x.T @ TABLE[:4], x[0] @ x[1], jnp.outer(x[0], x[1])),
        *(jnp.einsum("ab,ac->cba", x, TABLE[:4]), jnp.einsum("ab,ab->b", x, x)),
        jnp.einsum("cab,cdb->cad", TABLE.reshape(2, 5, 3), x.reshape(2, 4, 3)),
        jnp.einsum("cdb,cab->cda", x.reshape(2, 4, 3), TABLE.reshape(2, 5, 3)),
        convolved(x, [2], "SAME"),
        convolved(x, [1], [(3, -1)], lhs_dilation=[2], rhs_dilation=[3]),
    ],
    "reductions": lambda x: [
        *(x.sum(()), x.prod(0), x.min(), x.var(1), jnp.median(x, 1), *lax.top_k(x, 2)),
        *(jnp.floor(x).argmax(1), jnp.floor(x).argsort(0), jnp.sort(x, descending=True)),
        *(f(x, 1, reverse=True) for f in (lax.cumsum, lax.cummax, lax.cummin, lax.cumprod)),
        lax.cumlogsumexp(x),
        *(jnp.searchsorted(TABLE[0], jnp.sqrt(x - x % 1), side) for side in ("left", "right")),
        lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME"),
        lax.reduce_window(x, jnp.inf, lax.min, (1, 3), (2, 2), "VALID"),
        lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), [(1, 0), (0, 1)], (2, 1), (1, 2)),
    ],
    "control": lambda x: [
        lax.cond(x[0, 0] > 0, jnp.sin, jnp.zeros_like, x),
        lax.switch(index(x)[1], [jnp.sin, jnp.cos, jnp.abs], x),
        *(lax.scan(summing, jnp.ones(6), x, reverse=reverse) for reverse in (False, True)),
        lax.fori_loop(0, 3, lambda i, y: y + x[i], x[3]),
        lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * x), (0, x)),
        jax.checkpoint(jnp.tanh)(x),
        jax.grad(lambda x: jax.nn.softmax(x)[0, 0])(x),
    ],
}
REFUSED = {
    "`fft`": lambda x: jnp.fft.rfft(x).real,
    "`while` with a number of rounds that varies": lambda x: lax.while_loop(
        lambda y: y.sum() < 9, lambda y: y + 1, x
    ),
    "`pure_callback`": lambda x: jax.pure_callback(np.sin, x, x),
    "`io_callback`": lambda x: x + jax.experimental.io_callback(np.random.rand, x[0, 0]),
    "`conv_general_dilated` with a kernel that depends": lambda x: jnp.convolve(x[0], x[1]),
    "`sort` by several keys": lambda x: jnp.lexsort(x),
    "`scatter` with a function": lambda x: x.at[0].apply(jnp.sin),
    "`bitcast_convert_type` from float32": lambda x: x.view(jnp.int32),
    "`convert_element_type` with values of the type complex64": lambda x: abs(
        x.astype("complex64")
    ),
}


def model_of(function, is_random=False):
    row = {"x": jax.ShapeDtypeStruct((4, 6), jnp.float32)}
    return serialized(lambda key, row: {"y": function(key, row["x"])}, row, "", is_random)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_operations_give_what_jax_gives(name):
    session = session_of(model_of(lambda _, x: CASES[name](x)))
    x = np.float32(np.random.default_rng(1).normal(size=(9, 4, 6)))
    wanted = named(y=jax.jit(lambda x: lax.map(CASES[name], x))(x))
    for size in 9, 1, 0:
        first = {name: y[:size] for name, y in wanted.items()}
        assert_agree(results_of(session, {"x": x[:size]}), first, atol=1e-5)


@pytest.mark.parametrize("words", REFUSED)
def test_an_operation_with_no_rule_is_refused_by_name(words):
    with pytest.raises(ValueError, match=words):
        model_of(lambda _, x: REFUSED[words](x))


def test_an_operation_needs_no_rule_if_it_is_constant_or_unused():
    def function(key, x):
        jax.debug.print("{}", x)
        jnp.fft.rfft(x)
        return x + jnp.fft.rfft(TABLE[0]).real[0] + jax.random.uniform(key)

    (y,) = session_of(model_of(function)).run(None, {"x": np.zeros((2, 4, 6), np.float32)})
    np.testing.assert_allclose(y, TABLE[0].sum() + jax.random.uniform(jax.random.key(0)), 1e-6)


@pytest.mark.long
def test_draws_have_their_distributions_and_follow_their_keys():
    def draws(key, x):
        a, b, c, d, e, f = jax.random.split(key, 6)
        return {
            "uniform": jax.random.uniform(a),
            "again": jax.random.uniform(a),
            "norm": jax.random.normal(b),
            "gumbel_r": jax.random.gumbel(jax.random.fold_in(c, 1)),
            "die": jax.random.randint(d, (), 0, 6),
            "each": jax.vmap(jax.random.uniform)(jax.random.split(e)),
            "choice": jax.random.choice(f, 3, p=jnp.array([0.1, 0.2, 0.7]) + x[0, :3]),
            "fixed": jax.random.uniform(jax.random.key(1)),
        }

    session, count = session_of(model_of(draws, is_random=True)), 50_000
    found = results_of(session, {"x": np.zeros((count, 4, 6), np.float32)})
    for name in "uniform", "norm", "gumbel_r":
        assert stats.kstest(found[f"y.{name}"], getattr(stats, name).cdf).statistic < 0.015
    np.testing.assert_allclose(np.bincount(found["y.die"]) / count, [1 / 6] * 6, atol=0.015)
    np.testing.assert_allclose(np.bincount(found["y.choice"]) / count, [0.1, 0.2, 0.7], atol=0.015)
    apart = np.corrcoef([found["y.uniform"], found["y.norm"], *found["y.each"].T])
    np.testing.assert_allclose(apart, np.eye(4), atol=0.03)
    np.testing.assert_array_equal(found["y.again"], found["y.uniform"])
    np.testing.assert_array_equal(found["y.fixed"], jax.random.uniform(jax.random.key(1)))


def test_a_key_that_is_mixed_with_the_observation_is_refused():
    def function(key, x):
        return jax.random.uniform(jax.random.fold_in(key, index(x)[0]))

    with pytest.raises(ValueError, match="`random_fold_in` on a random key and the observation"):
        model_of(function, is_random=True)


def test_parts_that_would_share_a_name_are_refused():
    with pytest.raises(ValueError, match=r"both be named y\.a\.b"):
        model_of(lambda _, x: {"a.b": x, "a": {"b": x}})
