import jax
import numpy as np
import pytest

from jrl.updates.shuffle import shuffled


@pytest.mark.parametrize("count", [1, 2, 65, 256])
def test_every_order_is_a_permutation(key, count):
    orders = jax.vmap(lambda key: shuffled(key, count))(jax.random.split(key, 50))
    np.testing.assert_array_equal(np.sort(orders), np.tile(np.arange(count), (50, 1)))


@pytest.mark.parametrize("count", [200, 256])
def test_any_two_rows_share_a_batch_about_as_often_as_by_chance(key, count):
    orders = jax.vmap(lambda key: shuffled(key, count))(jax.random.split(key, 4000))
    member = np.eye(4, dtype=np.float32)[np.argsort(orders) // (count // 4)]
    together = np.einsum("oib,ojb->ij", member, member, optimize=True) / 4000
    np.testing.assert_allclose(member.mean(axis=0), 0.25, atol=0.035)
    np.testing.assert_allclose(together[~np.eye(count, dtype=bool)], 0.25, atol=0.045)
