"""A module, a group and an ensemble are called in one way."""

import jax.numpy as jnp
import numpy as np
import pytest

from jrl.networks.calls import ACTING, Ensemble, FlaxNetwork, Group, Mode
from jrl.spaces import Box
from tests.helpers import Regularised, Summing

# Two sequences of three steps. The second has a new episode at its second step.
STARTS = jnp.array([[0, 0, 0], [0, 1, 0]], bool)
INPUTS = jnp.array([[1.0, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("copies", [1, 2])
def test_each_agent_remembers_its_own_sequence_and_forgets_at_a_start(copies, key):
    inputs, carry = jnp.stack([INPUTS, 10 * INPUTS], axis=2), jnp.array([[100.0, 200], [300, 400]])
    result = Group(Summing(), copies)(jnp.ones(copies), inputs, carry, STARTS, key, ACTING)
    assert result.outputs[..., 0].tolist() == [[101, 103, 106], [304, 5, 11]]
    assert result.outputs[..., 1].tolist() == [[210, 230, 260], [440, 50, 110]]
    assert result.carry.tolist() == [[106, 260], [11, 110]]


def test_the_members_of_an_ensemble_read_the_same_inputs_with_their_own_variables(key):
    result = Ensemble(Summing(), 2)(
        jnp.array([1, -2]), INPUTS, jnp.zeros((2, 2)), STARTS, key, ACTING
    )
    assert result.outputs[0].tolist() == [[1, -2], [3, -6], [6, -12]]
    assert result.carry.tolist() == [[6, -12], [11, -22]]


def test_state_returns_as_state_and_only_from_learning(key):
    network, inputs = FlaxNetwork(Regularised(), Box(0, 9, (1,))), INPUTS[..., None]
    variables = network.init(key)
    acting = network(variables, inputs, None, STARTS, key, ACTING)
    assert (acting.outputs.shape, acting.carry, acting.state) == ((2, 3, 16), None, {})
    state = network(variables, inputs, None, STARTS, key, Mode(learning=True)).state
    np.testing.assert_allclose(state["batch_stats"]["norm"]["mean"], [3.5])
    assert state["counts"]["calls"] == variables["counts"]["calls"] + 1
