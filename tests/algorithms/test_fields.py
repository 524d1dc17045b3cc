"""Every field of every algorithm changes what is learned, or is refused."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces

import jrl
from jrl.algorithms import ALGORITHMS, Offline
from jrl.core.identity import program_digest
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig
from jrl.testing import Choice
from tests.helpers import SELF_TAUGHT

NARROW, MEMORY = MLPEncoderConfig(hidden_layer_dims=[4]), RecurrentEncoderConfig(hidden_dim=2)
# Small settings, under which each option that a float belongs to is switched on.
ON = {
    "num_envs": 2, "batch_size": 4, "buffer_size": 32, "learning_starts": 8, "n_steps": 4,
    "n_epochs": 2, "optimizer": "adamw", "weight_decay": 0.1, "max_grad_norm": 0.01,
    "shaping_steps": 40.0, "prioritized_replay": True, "target_noise": 0.4, "ent_coef": 0.1,
    "critic_dropout": 0.1, "target_entropy": -1.0, "clip_range": 1e-4, "renorm_warmup": 2,
    "exploration_initial_eps": 0.9, "exploration_final_eps": 0.2, "exploration_fraction": 0.8,
    "distribution": "categorical", "atoms": 5, "v_min": -1.0, "v_max": 2.0, "n_quantiles": 5,
    "sequence_length": 2, "burn_in": 1, "encoder": NARROW, "temperature_rate": 0.1,
    "holdout": 0.5, "critic_bc_weight": 0.5, "estimate_updates": 0, "gap_coef": 0.5,
}  # fmt: skip
# Agent's fields that are None by default.
BY_SPACES = {"random_share": 0.5, "first_horizon": 0.25}
BY_SPACES |= dict.fromkeys(("n_step", "gradient_steps", "noise_steps"), 2)
# Other values, for the fields that are no float and no switch.
OTHER = {
    "compute_dtype": "bfloat16", "optimizer": "nadamw", "distribution": "quantile", "loss": "huber",
    "addons": ("rnd",),
    "head_dims": (3,), "target_update_interval": 6, "encoder": NARROW.replace(output_layer_dim=3),
}  # fmt: skip
OTHER |= dict.fromkeys(("actor_encoder", "critic_encoder"), OTHER["encoder"])
OTHER |= {"hindsight": "final", "search": "puct"}
OTHER |= {"target_kl": 0.01, "clip_range_vf": 0.1, "sde_sample_freq": 2, "log_std_init": -1.0}
SWAPPED = {"shared": "per_agent", "per_agent": "shared", "buffer": "policy", "policy": "buffer"}
# What a field needs beside `ON` in order to count.
BESIDE = {
    "loss": {"distribution": None},
    # A team's critics have their own optimizers, and Adam and the clip both undo a loss's scale.
    "vf_coef": {"optimizer": "sgd", "weight_decay": None, "max_grad_norm": None},
    "target_update_interval": {"policy_delay": 1},
    "hindsight": {"hindsight": "future", "shaping_steps": None},
    "hindsight_share": {"hindsight": "future", "shaping_steps": None},
    "agent_id": {"share_parameters": True},
    "teammate_actions": {"sequential": False},
    "sequential": {"teammate_actions": "policy"},
}
BESIDE |= {x: {"encoder": MEMORY, "actor_encoder": MEMORY} for x in ("sequence_length", "burn_in")}
BESIDE |= {x: {"use_sde": True} for x in ("sde_sample_freq", "log_std_init")}


class Drift(Choice):
    """Pays for actions that follow a drifting side, until the time limit. It shapes that too."""

    def get_obs(self, state, params=None, key=None):
        return (state.side * (1 + state.time))[None]

    def step_env(self, key, state, action, params):
        reward = 1 + state.side * jnp.sum(action)
        state = state.replace(time=state.time + 1)
        return self.get_obs(state), state, reward, jnp.array(False), {"shaped_reward": reward}


class Mixture(Drift):
    def step_env(self, key, state, action, params):
        return super().step_env(key, state, action[0] + action[1], params)

    def action_space(self, params):
        return spaces.Tuple([spaces.Discrete(2), spaces.Box(-1.0, 1.0, (1,))])


class Drifters(Drift):
    groups, cooperative = {"pair": 2}, True

    def get_obs(self, state, params=None, key=None):
        return {"agents": {"pair": super().get_obs(state)[None] * jnp.array([[1.0], [2.0]])}}

    def step_env(self, key, state, action, params):
        obs, state, reward, done, _ = super().step_env(key, state, action["pair"], params)
        rewards = {"pair": reward * jnp.array([1.0, 0.5])}
        return obs, state, rewards, done, {"shaped_reward": rewards}

    def action_space(self, params):
        return spaces.Dict({"pair": super().action_space(params)})

    def observation_space(self, params):
        return spaces.Dict({"agents": spaces.Dict({"pair": super().observation_space(params)})})


def names_of(cls):
    return [field.name for field in dataclasses.fields(cls)]


def made(cls, **changes):
    settings = ON | ({} if "encoder" in names_of(cls) else {"actor_encoder": NARROW}) | changes
    settings |= {"n_steps": 8, "random_moves": 0.5} if cls in SELF_TAUGHT else {}
    settings = BY_SPACES | settings if cls is jrl.Agent else settings
    return cls(**{name: x for name, x in settings.items() if name in names_of(cls)})


@functools.cache
def env_for(cls):
    if cls in SELF_TAUGHT:
        return jrl.make("pgx/tic_tac_toe")
    if issubclass(cls, Offline):
        with jax.core.eval_context():
            env = Drifters() if cls is jrl.BC else Drift(True)
            return jrl.collect("random", env=env, key=jax.random.key(0), steps=100)
    return jrl.make((Drifters if cls.for_teams else Drift)(not hasattr(cls, "dueling")))


def learned(algo):
    env, key = env_for(type(algo)), jax.random.key(0)
    env = jrl.make("bit_flip", bits=3) if getattr(algo, "hindsight", None) else env
    env = jrl.make(Mixture()) if isinstance(algo, jrl.Agent) and not algo.hindsight else env
    state = jrl.train(algo, env, key=key, steps=96, evaluations=1, eval_episodes=1).state
    arrays = (x for path, x in jrl.tree.by_path(state).items() if "params" in path)
    return jnp.concatenate([jnp.float32(x).ravel() for x in arrays])


def floats_of(cls):
    return [path[0].name for path, _ in jax.tree.leaves_with_path(made(cls))]


def other(name, value):
    if isinstance(value, bool):
        return not value
    if name in OTHER:
        return OTHER[name]
    return SWAPPED[value] if isinstance(value, str) else 2 * value


@pytest.mark.parametrize(
    "name", [x if x == "pqn" else pytest.param(x, marks=pytest.mark.long) for x in ALGORITHMS]
)
def test_every_float_changes_the_weights(name):
    cls, train = ALGORITHMS[name], jax.jit(learned)
    assert floats_of(cls)
    for field in floats_of(cls):
        algo = made(cls, **BESIDE.get(field, {}))
        halved = train(algo.replace(**{field: getattr(algo, field) / 2}))
        assert np.abs(halved - train(algo)).max() > 0, field


@pytest.mark.long
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_other_field_changes_the_program_behind_the_weights(name):
    """Lowering drops all that the weights do not depend on."""
    cls, program = ALGORITHMS[name], functools.cache(functools.partial(program_digest, learned))
    # The estimate only scores, and the stock add-ons need play.
    apart = {"estimate_updates", "addons"} if issubclass(cls, Offline) else set()
    for field in sorted({*names_of(cls)} - {*floats_of(cls)} - apart):
        algo = made(cls, **BESIDE.get(field, {}))
        changed = algo.replace(**{field: other(field, getattr(algo, field))})
        assert program(changed) != program(algo), field


@pytest.mark.parametrize(
    ("cls", "field"),
    [
        (jrl.SAC, "exploration_noise"),
        (jrl.TD3, "temperature"),
        (jrl.QMIX, "atoms"),
        (jrl.TQC, "twin"),
        (jrl.CrossQ, "tau"),
        (jrl.IPPO, "critic"),
        (jrl.HAPPO, "target_kl"),
        (jrl.HASAC, "use_sde"),
        (jrl.A2C, "clip_range"),
    ],
)
def test_a_class_has_no_field_that_it_would_ignore(cls, field):
    with pytest.raises(ValueError, match=field):
        cls(**{field: 1})


def test_a_field_of_an_option_that_is_off_is_refused():
    with pytest.raises(ValueError, match="atoms would be ignored, since distribution is off"):
        jrl.train(jrl.DQN(atoms=11), Choice(), key=jax.random.key(0), steps=10)
