import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jrl.tree import by_path, polyak_update, select, table

PARAMS = {
    "encoder": {"hidden_0": {"kernel": np.full((2, 2), 1.5), "bias": np.zeros(2)}},
    "head": {"kernel": np.array([[4.0], [0.0]])},
}


def test_tau_weighs_the_online_params():
    moved = polyak_update({"w": jnp.array([10.0])}, {"w": jnp.array([2.0])}, 0.25)
    assert moved["w"] == 4.0


@given(st.floats(0, 1), st.floats(-100, 100), st.floats(-100, 100))
def test_the_result_lies_between_both_ends(tau, new, old):
    moved = polyak_update(jnp.float32(new), jnp.float32(old), tau)
    assert min(new, old) - 1e-4 <= moved <= max(new, old) + 1e-4


def test_dtypes_survive_a_traced_tau():
    params = {"count": jnp.int32(7), "w": jnp.bfloat16(4)}
    target = {"count": jnp.int32(1), "w": jnp.bfloat16(2)}
    moved = jax.jit(polyak_update)(params, target, jnp.float32(0.5))
    assert (moved["count"], moved["count"].dtype) == (7, jnp.int32)
    assert (moved["w"], moved["w"].dtype) == (3, jnp.bfloat16)


def test_the_ends_are_exact_beside_infinity():
    assert polyak_update(jnp.float32(3), jnp.float32(jnp.inf), 1.0) == 3
    assert polyak_update(jnp.float32(jnp.inf), jnp.float32(3), 0.0) == 3


def test_unlike_shapes_do_not_broadcast():
    with pytest.raises(ValueError, match=r"\(3,\).*\(1,\)"):
        polyak_update(jnp.zeros(3), jnp.zeros(1), 0.5)


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("kernel", ["encoder/hidden_0/kernel", "head/kernel"]),
        ("encoder", ["encoder/hidden_0/bias", "encoder/hidden_0/kernel"]),
        ("hidden_*/bias", ["encoder/hidden_0/bias"]),
    ],
)
def test_patterns_match_whole_parts_of_a_path(pattern, paths):
    assert list(by_path(PARAMS, pattern)) == paths


def test_select_gives_a_mask_shaped_like_the_tree():
    assert select(PARAMS, "head", "bias") == {
        "encoder": {"hidden_0": {"kernel": False, "bias": True}},
        "head": {"kernel": True},
    }


def test_a_pattern_that_matches_nothing_lists_the_paths():
    with pytest.raises(ValueError, match=r"'kern'.*head/kernel"):
        select(PARAMS, "kern")


def test_the_table_gives_shapes_sizes_and_norms():
    rows = [line.split() for line in table(PARAMS).splitlines()]
    assert rows[2] == ["encoder/hidden_0/kernel", "(2,", "2)", "float64", "4", "3"]
    assert rows[-1] == ["total", "8", "5"]


def test_keys_that_spell_one_path_both_keep_their_leaves():
    assert by_path({"a": {"b": 1}, "a/b": 2}) == {"a/b": 1, "a/b'": 2}
