import jax
import jaxmarl
import numpy as np
import pytest
from jaxmarl.wrappers import baselines
from jaxmarl.wrappers.gymnax import GymnaxToJaxMARL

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


@pytest.mark.long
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


def ends(env, key, action, steps):
    def step(state, key):
        result = env.step(key, state, action)
        return result.state, (result.terminated, result.truncated)

    flags = jax.lax.scan(step, env.reset(key)[1], jax.random.split(key, steps))[1]
    return [np.flatnonzero(x).tolist() for x in flags]


def test_the_riddles_deadline_is_a_termination(key):
    env = jrl.make(jaxmarl.make("switch_riddle"))
    assert ends(env, key, jrl.spaces.zeros(env.spec.action), 7) == [[5], []]


def test_an_env_that_names_no_limit_must_say_that_it_has_none(key):
    class Short(jaxmarl.environments.multi_agent_env.MultiAgentEnv):
        def __init__(self):
            super().__init__(1)
            self.agents = ["agent"]
            self.action_spaces = {"agent": jaxmarl.environments.spaces.Discrete(2)}

        def reset(self, key):
            return {"agent": np.zeros(1)}, np.int32(0)

        def step_env(self, key, time, action):
            return {"agent": np.zeros(1)}, time + 1, {"agent": 0.0}, {"__all__": time == 1}, {}

    with pytest.raises(ValueError, match="Give it an attribute max_steps"):
        jrl.make(Short())
    for limit, expected in (None, [[1], []]), (2, [[], [1]]):
        Short.max_steps = limit
        assert ends(jrl.make(Short()), key, {"agent": np.zeros(1, int)}, 3) == expected


def test_the_coin_games_limit_is_a_truncation(key):
    env = jrl.make(jaxmarl.make("coin_game", num_inner_steps=2, num_outer_steps=3))
    assert ends(env, key, jrl.spaces.zeros(env.spec.action), 7) == [[], [5]]


@pytest.mark.long
def test_the_actions_of_numbered_agents_reach_the_env(key):
    env = jrl.make(jaxmarl.make("storm_2p"))
    state, step = env.reset(key)[1], jax.jit(env.step)
    turned = [
        step(key, state, {"agent": np.array(x)}).state.inner.red_pos for x in ([0, 0], [1, 0])
    ]
    assert (turned[0] != turned[1]).any()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:OvercookedV2")
@pytest.mark.parametrize("name", jaxmarl.registered_envs)
def test_every_registered_env_runs_or_is_refused_by_name(name, key):
    try:
        source = jaxmarl.make(name)
    except (ImportError, TypeError, ValueError) as error:
        pytest.skip(f"JaxMARL cannot make it here: {error}")
    if name == "storm" or ".mabrax." in type(source).__module__:
        with pytest.raises(ValueError, match=r"needs one for each agent|fails in its own reset"):
            jrl.make(source)
        return
    history = jax.eval_shape(lambda: jrl.train(jrl.IPPO(), source, key=key, steps=1).history)
    assert history["eval_return"].shape == (1,)


@pytest.mark.parametrize("wrapper", ["LogWrapper", "MPELogWrapper", "CTRolloutManager"])
def test_jaxmarls_wrappers_that_only_log_or_batch_are_looked_through(wrapper):
    source = jaxmarl.make("MPE_simple_v3")
    wrapped = getattr(baselines, wrapper)(source, *[4] * wrapper.startswith("CT"))
    assert jrl.make(wrapped).spec.groups == {"agent": 1}


class Paying(baselines.JaxMARLWrapper):
    def step_env(self, key, state, action):
        obs, state, reward, done, info = self._env.step_env(key, state, action)
        return obs, state, dict.fromkeys(reward, 6.0), done, info


def test_a_team_reward_counts_once_through_a_users_wrapper_and_a_log_wrapper(key):
    env = jrl.make(Paying(baselines.LogWrapper(jaxmarl.make("switch_riddle"))))
    action = jrl.spaces.zeros(env.spec.action)
    assert env.spec.cooperative
    assert jax.jit(env.step)(key, env.reset(key)[1], action).reward["agent"].tolist() == [2, 2, 2]
    assert ends(env, key, action, 7) == [[5], []]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "options", "total"),
    [
        ("hanabi", {}, 6),
        ("overcooked_v2", {}, 6),
        ("coin_game", {"shared_rewards": True}, 6),
        ("coin_game", {}, 12),
        ("SMAX", {"num_allies": 2, "num_enemies": 3}, 12),
        ("MPE_simple_spread_v3", {}, 18),
    ],
)
def test_each_teams_copied_reward_counts_once(name, options, total, key):
    env = jrl.make(Paying(jaxmarl.make(name, **options)))
    reward = jax.jit(
        lambda: env.step(key, env.reset(key)[1], jrl.spaces.zeros(env.spec.action)).reward
    )()
    assert sum(x.sum() for x in reward.values()) == pytest.approx(total)


def test_a_wrapper_whose_step_would_be_bypassed_is_refused():
    class Doubled(baselines.JaxMARLWrapper):
        def step(self, key, state, action):
            return self._env.step(key, state, action)

    class Subclass(jaxmarl.environments.SimpleMPE):
        def step(self, key, state, action):
            return super().step(key, state, action)

    source = jaxmarl.make("MPE_simple_v3")
    for env in Doubled(source), Paying(Doubled(source)), Subclass():
        with pytest.raises(ValueError, match=r"(Doubled|Subclass) changes `step`"):
            jrl.make(env)
    with pytest.raises(ValueError, match="CTRolloutManager changes what `batch_step` gives"):
        jrl.make(baselines.CTRolloutManager(jaxmarl.make("MPE_simple_tag_v3"), 4, ["agent_0"]))
    with pytest.raises(ValueError, match="Pass the name 'CartPole-v1'"):
        jrl.make(GymnaxToJaxMARL("CartPole-v1"))


def test_multi_discrete_actions_come_through():
    source = jaxmarl.make("MPE_simple_v3")
    source.action_spaces = {"agent_0": jaxmarl.environments.spaces.MultiDiscrete([5, 2])}
    inner = source.step_env
    source.step_env = lambda key, state, action: inner(
        key, state, {"agent_0": action["agent_0"][0]}
    )
    assert jrl.make(source).spec.action["agent"].nvec == (5, 2)
