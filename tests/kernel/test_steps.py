"""Adam, clipping and the target's move on the kernel, against optax and plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jrl import kernel
from jrl.kernel.choice import SETS
from jrl.kernel.library import STEP
from jrl.kernel.steps import apply_updates, clipped_adam, descent, norm
from jrl.tree import polyak_update
from tests.helpers import assert_close

pytestmark = pytest.mark.usefixtures("built_kernel")


def ours(rate, limit):
    optimizer = clipped_adam(rate, limit, eps=1e-5)
    return optimizer.init, descent(optimizer), polyak_update, norm


def apart(rate, limit):
    """As with a user's own transform, whose updates are added in a call of their own."""
    optimizer = optax.GradientTransformation(*clipped_adam(rate, limit, eps=1e-5))
    return optimizer.init, descent(optimizer), polyak_update, norm


def plain(rate, limit):
    clip = optax.identity() if limit is None else optax.clip_by_global_norm(limit)
    optimizer = optax.chain(clip, optax.adam(rate, eps=1e-5))

    def descend(grads, state, params):
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state

    return optimizer.init, descend, optax.incremental_update, optax.tree.norm


def trainer(way, limit):
    def train(rate, params, grads):
        init, descend, move, measure = way(rate, limit)

        def step(carry, grad):
            params, target, state = carry
            params, state = descend(grad, state, params)
            return (params, move(params, target, 0.3), state), measure(grad)

        (params, target, state), norms = jax.lax.scan(step, (params, params, init(params)), grads)
        return params, [*target, norms], state

    return train


def trees(shapes, *leading):
    generator = np.random.default_rng(0)
    return [generator.normal(size=(*leading, *shape)).astype(np.float32) for shape in shapes]


@settings(max_examples=4)
@given(
    st.lists(st.lists(st.integers(1, 19), max_size=2).map(tuple), min_size=1, max_size=3),
    st.sampled_from([None, 0.5, 100.0]),
)
@example([(), (1,), (17, 3)], 2.0)
@example([(16,), (33,)], None)
@example([(19, 7)], 2.0)
def test_seeds_take_the_steps_that_optax_takes(shapes, limit):
    """The second seed meets a NaN and the third an infinity, which the first must not notice."""
    params, grads, rates = trees(shapes), trees(shapes, 3, 4), np.float32([0.1, 0.2, 0.3])
    grads[0].reshape(3, 4, -1)[1:, 2, 0] = np.nan, np.inf

    def results(way):
        return jax.jit(jax.vmap(trainer(way, limit), (0, None, 0)))(rates, params, grads)

    expected = results(plain)
    for name in *SETS, "off":
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JRL_KERNEL", name)
            if kernel.status().instructions or name == "off":
                assert_close(results(ours), expected, 1e-4)
                assert_close(results(apart), expected, 1e-4)


@pytest.mark.parametrize("limit", [None, 0.5])
def test_a_meta_gradient_goes_through_the_steps(limit):
    def meta(way):
        def loss(*given):
            return sum(jnp.sin(x).sum() for x in trainer(way, limit)(*given)[1])

        return jax.jit(jax.grad(loss, (0, 1, 2)))(0.1, trees([(3, 2), ()]), trees([(3, 2), ()], 3))

    assert_close([meta(ours), meta(apart)], [meta(plain)] * 2, 1e-3)


def test_the_arguments_are_left_as_they_were():
    params, updates = map(jnp.asarray, trees([(5,), (5,)]))
    before = np.array(params)
    np.testing.assert_array_equal(apply_updates(params, updates), before + np.array(updates))
    np.testing.assert_array_equal(apply_updates(params, params), 2 * before)
    np.testing.assert_array_equal(params, before)


def test_a_round_has_one_call_for_each_step():
    text = jax.jit(trainer(ours, 1.0)).lower(0.1, trees([(2,)] * 5), trees([(2,)] * 5, 3)).as_text()
    assert text.count(f"@{STEP}(") == 3
    assert "concatenate" not in text
