"""Small settings and environments that several tests share, so that they share compilations."""

import json
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

import jrl
from jrl.algorithms import ALGORITHMS, Offline
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig, ResidualEncoderConfig
from jrl.networks.calls import Network, Pass
from jrl.testing import Choice, Endless
from jrl.training.relay.exchange import Exchange, open_here

ROOT = Path(__file__).parent.parent
TINY = MLPEncoderConfig(hidden_layer_dims=[16])
RESIDUAL = ResidualEncoderConfig(hidden_dim=8, expansion=2)
SELF_TAUGHT = jrl.AlphaZero, jrl.MMD
ONLINE = {k: x for k, x in ALGORITHMS.items() if not issubclass(x, (Offline, *SELF_TAUGHT))}
MEMORY = RecurrentEncoderConfig(recurrent_layer_type="gru", hidden_dim=12)


def small_dqn(cls=jrl.DQN, **changes):
    settings = {"num_envs": 4, "batch_size": 32, "buffer_size": 512, "learning_starts": 64}
    return cls(encoder=TINY, learning_rate=3e-3, gamma=0.9, tau=0.1, n_step=1, **settings).replace(
        **changes
    )


def small_agent(**changes):
    settings = {"batch_size": 32, "buffer_size": 512, "learning_starts": 64, "gamma": 0.9}
    return jrl.Agent(**settings | {"tau": 0.1, "first_horizon": 1} | changes)


def small(cls, **changes):
    """An actor-critic."""
    settings = {"num_envs": 4, "batch_size": 32, "buffer_size": 512, "learning_starts": 64}
    rates = {"actor_learning_rate": 3e-3, "critic_learning_rate": 1e-2, "gamma": 0.9, "tau": 0.1}
    if cls is jrl.CrossQ:
        del rates["tau"]
    return cls(actor_encoder=TINY, critic_encoder=TINY, **settings, **rates).replace(**changes)


def small_on_policy(cls=jrl.PPO, **changes):
    settings = {"num_envs": 4, "n_steps": 16, "batch_size": 32, "n_epochs": 2, "sequence_length": 8}
    if cls is jrl.A2C:
        settings = {"num_envs": 4, "n_steps": 8}
    return cls(encoder=TINY, learning_rate=1e-2, gamma=0.9, **settings).replace(**changes)


def small_team(cls, **changes):
    """Any algorithm for teams but the MADDPG family."""
    is_off_policy = issubclass(cls, jrl.algorithms.OffPolicy)
    return (small_dqn if is_off_policy else small_on_policy)(cls, **changes)


def reference(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text())


def assert_close(first, second, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), first, second)


def assert_same(first, second):
    """Bit for bit, with NaN equal to NaN."""
    first, second = jrl.tree.by_path(first), jrl.tree.by_path(second)
    assert list(first) == list(second)
    for path in first:
        a, b = (plain(tree[path]) for tree in (first, second))
        np.testing.assert_array_equal(a, b, err_msg=path)


def plain(leaf):
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


class Counting(Endless):
    """The observation is the number of steps taken."""

    def get_obs(self, state, params=None, key=None):
        return jnp.array([state.time], jnp.float32)


class Forbidden(Choice):
    """Action 0 would pay 100 but is masked. Of the other two, the one that fits the side pays 1."""

    def get_obs(self, state, params=None, key=None):
        return {"observation": state.side[None], "action_mask": jnp.array([0, 1, 1], jnp.int8)}

    def outcome(self, state, action):
        return jnp.where(action == 0, 100.0, action == 1 + (state.side > 0)), True

    def action_space(self, params):
        return spaces.Discrete(3)

    def observation_space(self, params):
        mask = spaces.Box(0, 1, (3,), jnp.int8)
        return spaces.Dict({"observation": spaces.Box(-1, 1, (1,)), "action_mask": mask})


class Recall(Choice):
    """As `Choice`, but the side is shown two steps before the action that is paid."""

    def get_obs(self, state, params=None, key=None):
        return jnp.where(state.time == 0, state.side, 0)[None]

    def outcome(self, state, action):
        return (state.time == 2) & (action == (state.side > 0)), state.time == 2


def sweep(algo=None, env="CartPole-v1", **options):
    options = {"steps": 400, "seeds": 3, "evaluations": 4, "progress": False} | options
    return jrl.sweep(algo or small_dqn(), env, **options)


class Regularised(nn.Module):
    """Its statistics are those of the last batch's observations, and `calls` counts the batches."""

    rate: float = 0.1

    @nn.compact
    def __call__(self, x, train):
        calls = self.variable("counts", "calls", lambda: jnp.int32(0))
        if train:
            calls.value += 1
        x = nn.BatchNorm(use_running_average=not train, momentum=0.0, name="norm")(x)
        return nn.Dropout(self.rate, deterministic=not train)(nn.relu(nn.Dense(16)(x)))


def pool_of(env, count):
    """Return open copies of a Python env."""
    return Exchange(jrl.make(env), count, open_here).pool


class Summing(Network):
    """Its output and its carry are the sum of an episode's inputs, times its one weight."""

    recurrent = True

    def __call__(self, weight, inputs, carry, starts, key, mode):
        def step(total, now):
            total = jnp.where(now[1], 0, total) + weight * now[0]
            return total, total

        carry, totals = jax.lax.scan(step, carry, (inputs.T, starts.T))
        return Pass(totals.T, carry, {})
