import jax
import jaxmarl
import numpy as np
import pytest

import jrl
from jrl.networks.features import as_floats
from tests.helpers import small


@pytest.fixture(autouse=True)
def jaxmarl_promotes_ranks():
    with jax.numpy_rank_promotion("allow"):
        yield


def test_steps_are_jaxmarls_and_its_time_limit_is_a_truncation(key):
    source = jaxmarl.make("MPE_simple_tag_v3")
    env = jrl.make(source)
    assert env.spec.groups == {"adversary": 3, "agent": 1}
    action = {"adversary": np.array([1, 2, 3]), "agent": np.array([4])}
    state, step_ours = env.reset(key)[1], jax.jit(env.step)
    for _ in range(26):
        step = step_ours(key, state, action)
        actions = dict(zip(source.agents, [1, 2, 3, 4], strict=True))
        obs, _, reward, done, _ = source.step_env(key, state.inner, actions)
        np.testing.assert_allclose(
            step.next_obs["agents"]["adversary"][2], obs["adversary_2"], atol=1e-5
        )
        np.testing.assert_allclose(step.reward["agent"], reward["agent_0"], atol=1e-5)
        assert (step.terminated, step.truncated) == (False, done["__all__"])
        state = step.state
    assert step.truncated


def test_masks_and_the_world_state_come_through():
    spec = jrl.make(jaxmarl.make("HeuristicEnemySMAX"), cooperative=True).spec
    assert spec.cooperative
    assert spec.observation["agents"]["ally"]["action_mask"].shape == (5, spec.action["ally"].n)
    assert len(spec.observation["state"].shape) == 1


@pytest.mark.filterwarnings("ignore:OvercookedV2")
def test_overcookeds_flags_in_uint8_are_not_taken_for_pixels():
    (space,) = jrl.make(jaxmarl.make("overcooked")).spec.observation["agents"].values()
    assert space.dtype == np.uint8
    assert as_floats(space, np.ones(space.shape, np.uint8)).min() == 1


@pytest.mark.long
def test_maddpg_learns_to_reach_the_landmark(key):
    env = jrl.make(jaxmarl.make("MPE_simple_v3"), cooperative=True)
    run = jrl.train(small(jrl.MADDPG, buffer_size=8_000), env, key=key, steps=16_000, evaluations=1)
    chance = jrl.cross_play({"agent": "random"}, env=env, key=key)["agent"].mean()
    assert run.history["eval_return"][-1] > chance / 3
