import jax
import jaxmarl
import numpy as np
import pytest

import jrl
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


def test_maddpg_trains_on_it(key):
    env = jrl.make(jaxmarl.make("MPE_simple_speaker_listener_v4"), cooperative=True)
    run = jrl.train(small(jrl.MADDPG, critic="shared"), env, key=key, steps=200, evaluations=1)
    assert run.history["loss"][-1] > 0
    assert run.history["eval_return_listener"][-1] < 0
