import jax.numpy as jnp
import pytest
from gymnax.environments import spaces

import jrl
from tests.team_envs import Mimic


def test_the_spec_keeps_the_groups_order_and_stacks_their_spaces():
    spec = jrl.make(Mimic("per_agent")).spec
    assert list(spec.groups.items()) == [("wide", 2), ("buttons", 1)]
    assert spec.action["wide"].shape == spec.observation["state"]["wide"].shape == (2, 1)


def with_result(index, value):
    def step_env(self, *args):
        result = list(Mimic.step_env(self, *args))
        result[index] = value
        return tuple(result)

    return {"step_env": step_env}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"cooperative": property()}, "must also declare cooperative"),
        (
            {"action_space": lambda *_: spaces.Discrete(2)},
            "action_space must be a Dict with the groups",
        ),
        ({"observation_space": lambda *_: spaces.Box(0, 1, (1,))}, 'a Dict with "agents"'),
        (
            with_result(2, jnp.float32(1)),
            r"reward must be a dict with the keys \['wide', 'buttons'\]",
        ),
        (
            with_result(2, {"wide": jnp.ones(3), "buttons": jnp.ones(1)}),
            r"\['wide'\] has shape \(3,\)",
        ),
        (with_result(3, jnp.ones(3, bool)), "one flag for all"),
    ],
)
def test_a_broken_contract_is_named(fault, message):
    with pytest.raises(ValueError, match=message):
        jrl.make(type("Broken", (Mimic,), fault)())
