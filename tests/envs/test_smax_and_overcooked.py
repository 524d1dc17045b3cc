import sys

import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
import pytest
from jaxmarl.environments.overcooked import overcooked_layouts
from jaxmarl.environments.overcooked.layouts import layout_grid_to_dict
from jaxmarl.environments.smax.smax_env import MAP_NAME_TO_SCENARIO
from jaxmarl.wrappers.baselines import LogWrapper

import jrl
from jrl.algorithms import Decision
from jrl.envs.drawing import draw
from jrl.regimes.parts.collector import Collector

UP, DOWN, RIGHT, LEFT, STAY, USE = range(6)


@pytest.fixture(autouse=True)
def jaxmarl_promotes_ranks():
    with jax.numpy_rank_promotion("allow"):
        yield


def test_every_map_and_layout_has_a_name():
    wanted = {f"smax/{x}" for x in MAP_NAME_TO_SCENARIO} | {
        f"overcooked/{x}" for x in overcooked_layouts
    }
    assert {name for name in jrl.envs.names() if name.startswith(("smax", "overc"))} == wanted


def test_a_missing_package_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl.environments.smax", None)
    with pytest.raises(ValueError, match=r"jrl-jax\[jaxmarl\]"):
        jrl.make("smax/8m")


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:OvercookedV2")
@pytest.mark.parametrize("name", ["smax/3m", "overcooked/cramped_room"])
def test_an_object_is_the_same_program_as_its_name(name, key):
    def program(env):
        def play(key):
            return env.step_with_info(key, env.reset(key)[1], jrl.spaces.zeros(env.spec.action))

        lowered = jax.jit(play).lower(key)
        assert all("HIGHEST" in x for x in lowered.as_text().splitlines() if "dot_general" in x)
        return env.spec.cooperative, lowered.out_tree, lowered.as_text()

    theirs = (
        jaxmarl.make("HeuristicEnemySMAX", scenario=MAP_NAME_TO_SCENARIO["3m"])
        if name == "smax/3m"
        else jaxmarl.make("overcooked")
    )
    assert program(jrl.make(LogWrapper(theirs))) == program(jrl.make(name))


@pytest.mark.filterwarnings("ignore:OvercookedV2")
def test_a_long_kitchens_channels_are_last(key):
    layout = layout_grid_to_dict("\nWWPWWWWWW\nOA     AO\nW       W\nWBWXWWWWW\n")
    env = jrl.make(jaxmarl.make("overcooked", layout=layout))
    state = jax.eval_shape(lambda: jrl.VDN().init(key, env.spec, steps=10))
    (kernel,) = (
        x for k, x in jrl.tree.by_path(state.learner.params).items() if k.endswith("conv_0/kernel")
    )
    assert env.spec.observation["agents"]["agent"].shape == (2, 4, 9, 26)
    assert kernel.shape[-2] == 26 + 2


@pytest.mark.long
def test_a_battles_ends_rewards_and_deaths(key):
    env = jrl.make("smax/3m")
    obs, start = env.reset(key)
    assert draw(env, jax.device_get(start), obs).shape == (320, 320, 3)
    step = jax.jit(env.step_with_info)

    def last_step(health):
        health = jnp.float32(health)
        units = start.inner.state.replace(
            unit_health=health, unit_alive=health > 0, step=jnp.int32(100)
        )
        state = start.replace(time=jnp.int32(100), inner=start.inner.replace(state=units))
        result, info = step(key, state, {"ally": np.full(3, 4)})
        assert result.obs["alive"]["ally"].all()
        flags = result.next_obs["alive"]["ally"].tolist(), bool(result.terminated)
        return *flags, float(info["win_rate"]), round(float(result.reward["ally"].sum()), 5)

    assert last_step([9, 0, 9, 0, 0, 0]) == ([True, False, True], True, 1, 1)
    assert last_step([0, 0, 0, 9, 9, 9]) == ([False] * 3, True, 0, 0)
    assert last_step([0] * 6) == ([False] * 3, True, 0, 0)
    assert last_step([9] * 6) == ([True] * 3, False, 0, 0)


@pytest.mark.long
def test_a_soup_counts_once_and_its_shaped_reward_enters_no_return(key):
    env = jrl.make("overcooked/cramped_room")
    onion = [LEFT, USE, RIGHT, UP, USE]
    plate = [LEFT, DOWN, USE, UP, RIGHT, UP, *[STAY] * 14, USE]
    script = jnp.array([*onion * 3, *plate, DOWN, RIGHT, DOWN, USE])

    def step(collector, action):
        def policy(key, obs, carry):
            return Decision({"agent": jnp.array([[action, STAY]])})

        collector, transition, metrics = collector.step(key, env, policy, 0.5)
        return collector, (transition.reward["agent"][0], metrics)

    start = Collector.create(key, env, lambda *_: Decision(None), 1)
    end, (rewards, metrics) = jax.lax.scan(step, start, script)
    assert (metrics["soups"][-1], metrics["return"]["agent"][-1].sum()) == (1, 20)
    # Three onions in the pot, a plate and a soup are worth 3 each, 3 and 5.
    assert rewards.sum(axis=0).tolist() == [10 + 0.5 * 17, 10]
    state = jax.device_get(jax.tree.map(lambda x: x[0], end.env_state))
    assert len(np.unique(draw(env, state, None).reshape(-1, 3), axis=0)) > 6


@pytest.mark.long
def test_a_named_battle_is_swept_saved_and_evaluated(key, tmp_path):
    env = jrl.wrappers.stack_frames(jrl.make("smax/3m", attack_mode="Random"), 2)
    results = jrl.sweep(
        jrl.VDN(), env, steps=2_000, seeds=2, evaluations=1, directory=tmp_path / "s"
    )
    assert {"eval_win_rate", "train_win_rate"} <= set(results.history)
    jrl.save(tmp_path / "run", jrl.load_results(tmp_path / "s").run(seed=1))
    run = jrl.load(tmp_path / "run")
    assert run.env.source.env.attack_mode == "random"
    assert set(jrl.evaluate(run, key=key, metrics=True)) == {"return", "length", "win_rate"}
