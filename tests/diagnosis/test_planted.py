"""Faults that are planted in real runs are named, and the quick presets have none."""

import jax
import jax.numpy as jnp
import optax
import pytest

import jrl
from jrl.networks import MLPEncoderConfig
from jrl.spaces import Box
from jrl.wrappers import Wrapper, map_observation, map_reward

pytestmark = pytest.mark.long
CARTPOLE, PENDULUM, SPREAD = "CartPole-v1", "Pendulum-v1", "mpe/simple_spread"


class Misdeclared(Wrapper):
    def spec(self, env):
        return env.spec.replace(observation=Box(-1.0, 1.0, (3,)))


class Optimist(jrl.DDPG):
    def adjust_target(self, lesson, target):
        return target + 30


def one_large_feature(obs):
    return jnp.append(obs, 10_000.0)


def spoiled(x):
    return jnp.where(x < -7.5, jnp.nan, x)


def dead(bias):
    initializer = jax.nn.initializers.constant(bias)
    return MLPEncoderConfig(hidden_layer_dims=(64, 64), hidden_layer_bias_initializer=initializer)


# What must be named, and the algorithm, the env and the steps that show it.
FAULTS = {
    "a feature of 10,000": lambda: (
        "unscaled_observations", jrl.PPO(), map_observation(CARTPOLE, one_large_feature), 20_000
    ),
    "tiny observations on a host env": lambda: (
        "unscaled_observations", jrl.DQN(),
        map_observation("gymnasium/CartPole-v1", lambda x: x * 1e-4), 4_000,
    ),
    "wrong bounds": lambda: (
        "observations_out_of_bounds", jrl.TD3(), Misdeclared()(PENDULUM), 3_000
    ),
    "huge rewards": lambda: (
        "unscaled_rewards", jrl.PPO(), map_reward(PENDULUM, lambda r: r * 1e4), 20_000
    ),
    "a team's huge rewards": lambda: (
        "unscaled_rewards", jrl.VDN(),
        map_reward(jrl.make(SPREAD, continuous_actions=False), lambda r: r * 1e3), 4_000,
    ),
    "a high rate": lambda: ("learning_rate_too_high", jrl.DQN(learning_rate=0.3), CARTPOLE, 20_000),
    "a high rate inside an optimizer": lambda: (
        "learning_rate_too_high", jrl.PPO(optimizer=optax.adam(0.3)), CARTPOLE, 20_000
    ),
    "a low rate": lambda: ("learning_rate_too_low", jrl.DQN(learning_rate=1e-7), CARTPOLE, 20_000),
    "collapsed entropy": lambda: ("collapsed_entropy", jrl.PPO(log_std_init=-5), PENDULUM, 20_000),
    "no reward": lambda: ("no_reward", jrl.PPO(), "MountainCar-v0", 20_000),
    "a cue to remember": lambda: ("needs_memory", jrl.PPO(), "MemoryChain-bsuite", 20_000),
    "no velocities": lambda: (
        "needs_memory", jrl.DQN(), map_observation(CARTPOLE, lambda x: x[::2]), 20_000
    ),
    "a NaN reward": lambda: ("diverged", jrl.SAC(), map_reward(PENDULUM, spoiled), 2_000),
    "saturated actions": lambda: (
        "saturated_actions", jrl.DDPG(actor_encoder=dead(30.0), logit_penalty=0), PENDULUM, 3_000
    ),
    "dead units": lambda: ("dormant_units", jrl.DQN(encoder=dead(-5.0)), CARTPOLE, 10_000),
    "overestimation": lambda: ("overestimated_values", Optimist(tau=0.2), PENDULUM, 6_000),
    "no update": lambda: ("ended_early", jrl.DQN(learning_starts=50_000), CARTPOLE, 20_000),
    "a short horizon": lambda: ("short_horizon", jrl.DQN(gamma=0.1), CARTPOLE, 20_000),
}  # fmt: skip
QUICK = [
    *((name, CARTPOLE) for name in ("dqn", "ppo", "pqn")),
    *((name, PENDULUM) for name in ("ppo", "ddpg", "td3", "sac", "tqc", "crossq")),
    *((name, "MemoryChain-bsuite") for name in ("dqn", "ppo")),
    ("dqn", "Acrobot-v1"),
    ("dqn", "MountainCar-v0"),
    ("maddpg", "mpe/simple_speaker_listener"),
    ("maddpg", "kuhn_poker"),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(fault):
    name, algo, env, steps = FAULTS[fault]()
    run = jrl.train(algo, env, key=jax.random.key(0), steps=steps, evaluations=10)
    names = [each.name for each in jrl.diagnose(run, plot=False).findings]
    assert name in names
    assert len(names) <= 4


@pytest.mark.parametrize(("name", "env"), QUICK)
def test_a_quick_preset_has_no_finding(name, env):
    algo, steps = tuned = jrl.preset(name, env)
    results = jrl.sweep(algo, tuned.env, steps=steps, seeds=2, progress=False)
    assert jrl.diagnose(results, plot=False).findings == []
