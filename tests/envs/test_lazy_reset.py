import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrl.envs.lazy_reset import reset_where


def choose(done, number, offset=100):
    return reset_where(done, lambda x, offset: {"x": x + offset}, (number, offset), {"x": -number})


many = jax.jit(jax.vmap(jax.vmap(choose)))


@given(st.lists(st.booleans(), min_size=38, max_size=38))
def test_it_equals_a_reset_everywhere_and_a_choice(flags):
    done, numbers = np.reshape(flags, (2, 19)), np.arange(38).reshape(2, 19)
    np.testing.assert_array_equal(many(done, numbers)["x"], np.where(done, numbers + 100, -numbers))


@pytest.mark.parametrize(("backend", "counts"), [("cpu", (0, 3, 9, 64)), ("gpu", (0, 8, 16, 64))])
def test_only_a_share_of_the_envs_is_reset_and_none_if_no_episode_ended(
    monkeypatch, backend, counts
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    seen = []

    def reset(x):
        jax.debug.callback(seen.append, x)
        return x

    step = jax.jit(jax.vmap(lambda done, x: reset_where(done, reset, (x,), x)))
    for ended, resets in zip((0, 3, 9, 64), counts, strict=True):
        seen.clear()
        step(jnp.arange(64) < ended, jnp.arange(64)).block_until_ready()
        jax.effects_barrier()
        assert len(seen) == resets
    assert choose(jnp.array(True), 1)["x"] == 101
