import json
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces as gym

import jrl
from jrl.algorithms import ALGORITHMS
from jrl.cli import main
from jrl.networks import (
    CNNEncoderConfig,
    FullyConnectedNetwork,
    MLPEncoderConfig,
    RecurrentEncoderConfig,
)
from jrl.networks.activations import _ACTIVATIONS, activate
from jrl.storage.exporting import expects
from jrl.testing import Choice
from tests.helpers import MEMORY, RESIDUAL, ROOT, TINY, Forbidden, Regularised, small_on_policy
from tests.space_envs import TASKS, Aim, MaskedAim, TeamAim
from tests.storage.onnx_models import check_export, named, session_of, untrained
from tests.team_envs import Mimic, Roles

SCRIPT = """
import json, sys
sys.modules.update(jax=None, jaxlib=None, jrl=None, onnx=None)
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
obs = np.float32(json.loads(sys.argv[2]))
carry = {x.name: np.zeros((len(obs), *x.shape[1:]), np.float32) for x in session.get_inputs()[1:]}
for _ in range(2):
    action, *after = session.run(["action", *(f"next_{x}" for x in carry)], {"obs": obs, **carry})
    carry = dict(zip(carry, after))
print(action.tolist())
"""
SAVED = ROOT / "tests/data/format-1"
VECTOR, PICTURE = gym.Box(-3, 3, (6,)), gym.Box(0, 255, (16, 16, 3), np.uint8)
LSTM = RecurrentEncoderConfig(recurrent_layer_type="lstm", hidden_dim=8, num_layers=2)


class Showing(Choice):
    """It has any spaces, and is never played."""

    def __init__(self, seen, actions=None):
        super().__init__()
        self.seen, self.actions = seen, actions or gym.Box(-20, 30, (2,))

    def get_obs(self, state, params=None, key=None):
        return jrl.spaces.zeros(self.seen)

    def outcome(self, state, action):
        return 0.0, True

    def observation_space(self, params):
        return self.seen

    def action_space(self, params):
        return self.actions


class Activations(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = 3 * nn.Dense(4)(x)
        each = [activate(name, x) for name in _ACTIVATIONS]
        return jnp.concatenate([*each, nn.gelu(x, approximate=False), nn.PReLU()(x)], -1)


class Norms(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.GroupNorm(2)(nn.RMSNorm()(nn.LayerNorm()(nn.Dense(8)(x))))
        x = nn.BatchNorm(use_running_average=not train)(x)
        return nn.remat(nn.Dense)(8)(nn.WeightNorm(nn.Dense(8))(x))


class Pooling(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.Conv(4, (3, 3))(x / 255 - 0.5), (3, 3), (2, 2), "SAME")
        x = x + nn.Conv(4, (3, 3), kernel_dilation=2, feature_group_count=2)(nn.relu(x))
        x = nn.ConvTranspose(4, (3, 3), (2, 2))(nn.avg_pool(nn.InstanceNorm()(x), (2, 2), (2, 2)))
        x = nn.Conv(2, (3, 3), padding="CIRCULAR")(jax.image.resize(x, (len(x), 5, 5, 4), "linear"))
        return x.reshape(len(x), -1)


class Attending(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(9, 8)(tokens) + nn.Embed(5, 8)(jnp.arange(5))[None]
        mask = nn.combine_masks(nn.make_causal_mask(tokens), (tokens > 0)[:, None, None])
        x = x + nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=mask)
        heads = x.reshape(-1, 5, 2, 4)
        x = x + jax.nn.dot_product_attention(heads, heads, heads, is_causal=True).reshape(x.shape)
        return x.mean(1)


class Reading(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.RNN(nn.OptimizedLSTMCell(4))(x[..., None])[:, -1]


class Remembering(nn.Module):
    @nn.compact
    def __call__(self, x, carry, starts):
        def step(cell, carry, now):
            return cell(jnp.where(now[1][:, None], 0, carry), now[0])

        scan = nn.scan(
            step, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        carry = jnp.zeros((len(x), 8)) if carry is None else carry
        return scan(nn.GRUCell(8), carry, (x, starts))[::-1]


class Spectrum(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(4)(jnp.fft.rfft(x).real)


class Mixing(jrl.PPO):
    plays_mixed = True

    def policy(self, key, state, obs, carry, explore):
        return super().policy(key, state, obs, carry, True)


PARTS = gym.Dict(
    goal=VECTOR,
    items=gym.Tuple([gym.Discrete(4, start=2), gym.MultiDiscrete([2, 3]), gym.MultiBinary(3)]),
    count=gym.Box(0, 9, (2,), np.int16),
)
NORMALIZED = {"normalize_observations": True}
CASES = {
    "mask": lambda: (jrl.DQN(encoder=TINY, dueling=True, **NORMALIZED), Forbidden()),
    "batch norm": lambda: (jrl.TD3(actor_encoder=Regularised(), **NORMALIZED), Showing(VECTOR)),
    "parts": lambda: (jrl.PPO(**NORMALIZED), Showing(PARTS)),
    "index": lambda: (jrl.TD3(), Showing(gym.Discrete(9, start=-2))),
    "pixels": lambda: (jrl.PPO(), Showing(PICTURE)),
    "channels first": lambda: (jrl.SAC(), Showing(gym.Box(0, 1, (4, 10, 10), bool))),
    "cnn with norms": lambda: (
        jrl.PPO(
            encoder=CNNEncoderConfig(
                cnn_filter_specifiers=[[4, 4, 2], [4, 3, 2, "valid"]], cnn_use_layernorm=True
            )
        ),
        Showing(PICTURE),
    ),
    "residual": lambda: (jrl.SAC(actor_encoder=RESIDUAL), Showing(VECTOR)),
    "fully connected": lambda: (jrl.PPO(encoder=FullyConnectedNetwork()), Showing(VECTOR)),
    "sde": lambda: (jrl.SAC(use_sde=True), Showing(VECTOR)),
    "gru": lambda: (jrl.Rainbow(encoder=MEMORY, v_min=-1, v_max=1), "CartPole-v1"),
    "lstm": lambda: (jrl.PPO(encoder=LSTM), Showing(PARTS)),
    "actor's memory": lambda: (jrl.SAC(actor_encoder=LSTM), Showing(PICTURE)),
    **{
        cls.__name__: lambda cls=cls, seen=seen: (jrl.PPO(encoder=cls()), Showing(seen))
        for cls, seen in [
            *((cls, VECTOR) for cls in (Activations, Norms, Reading, Remembering)),
            (Pooling, PICTURE),
            (Attending, gym.Box(0, 8, (5,), np.int32)),
        ]
    },
    **{f"ppo on {x}": lambda x=x: (jrl.PPO(encoder=TINY), Aim(x)) for x in TASKS},
    **{f"{x} on masked parts": lambda x=x: (ALGORITHMS[x](), MaskedAim()) for x in ("ppo", "sac")},
    "team of dicts": lambda: (jrl.MATD3(), TeamAim("dict")),
    "team with a state": lambda: (jrl.MADDPG(actor_encoder=MEMORY), Mimic("shared")),
    **{
        f"{cls.__name__}, shared: {shared}": lambda cls=cls, shared=shared: (
            cls(encoder=MEMORY, share_parameters=shared, **NORMALIZED),
            Roles(),
        )
        for cls in (jrl.MAPPO, jrl.QMIX)
        for shared in (False, True)
    },
    "team with pictures": lambda: (jrl.IPPO(share_parameters=False), Watchers()),
}


class Watchers(TeamAim):
    def __init__(self):
        super().__init__("tuple")

    def get_obs(self, state, params=None, key=None):
        return {"agents": {"pair": jnp.zeros((2, *PICTURE.shape), jnp.uint8)}}

    def observation_space(self, params):
        return gym.Dict(agents=gym.Dict(pair=PICTURE))


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.long] * (x not in ("mask", "batch norm"))) for x in CASES],
)
def test_the_model_acts_as_the_policy_does(name, tmp_path):
    check_export(untrained(*CASES[name]()), tmp_path)


@pytest.mark.long
def test_an_equilibrium_policy_is_exported_with_its_chances(tmp_path):
    run = untrained(jrl.MMD(), jrl.make(Showing(VECTOR, gym.Discrete(5))), noise=0.15)
    jrl.export(tmp_path / "mixed.onnx", run)
    obs = np.ones((20_000, *VECTOR.shape), np.float32)
    (action,) = onnxruntime.InferenceSession(tmp_path / "mixed.onnx").run(None, {"obs": obs})
    wanted = run.algo.distribution(run.state, obs[:1]).probs[0]
    assert np.sort(wanted)[-2] > 0.03
    np.testing.assert_allclose(np.bincount(action, minlength=5) / len(obs), wanted, atol=0.02)


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name, cls in ALGORITHMS.items() if not cls.plays_mixed])
def test_every_algorithm_is_exported(name, tmp_path):
    algo, tried = ALGORITHMS[name](**{} if name == "alphazero" else NORMALIZED), 0
    singles = Showing(VECTOR), Showing(VECTOR, gym.Discrete(5))
    for env in map(jrl.make, (Roles(), Mimic()) if algo.for_teams else singles):
        try:
            algo.check_spec(env.spec)
        except ValueError:
            continue
        check_export(untrained(algo, env), tmp_path)
        tried += 1
    assert tried


def test_a_policy_with_memory_and_normalisers_runs_without_jax(tmp_path, key):
    run, obs = jrl.load(SAVED / "ppo"), [[1, 0, 3], [0, 1, -8], [-1, 0, 0]]
    assert main(["export", str(SAVED / "ppo"), "--output", str(tmp_path / "my policy.ONNX")]) == 0
    line = [sys.executable, "-c", SCRIPT, tmp_path / "my policy.ONNX", json.dumps(obs)]
    printed = subprocess.run(line, capture_output=True, check=True, cwd=tmp_path).stdout
    carry = run.algo.act(key, run.state, obs).carry
    wanted = run.algo.act(key, run.state, obs, carry=carry).action
    np.testing.assert_allclose(json.loads(printed), wanted, rtol=1e-3)


def test_a_teams_model_has_named_parts_and_no_critic(tmp_path):
    run = untrained(jrl.MADDPG(actor_encoder=TINY), Mimic("shared"))
    check_export(run, tmp_path)
    model = onnx.load(tmp_path / "policy.onnx")
    inputs, outputs = ([x.name for x in each] for each in (model.graph.input, model.graph.output))
    assert inputs == ["obs.agents.buttons", "obs.agents.wide", "obs.state"]
    assert outputs == ["action.buttons", "action.wide"]
    assert model.doc_string == expects(run)
    actors = sum(
        x.size for each in run.state.team.actors.values() for x in jax.tree.leaves(each.params)
    )
    assert actors <= sum(np.prod(x.dims) for x in model.graph.initializer) < actors + 150


@pytest.mark.long
def test_bfloat16_layers_are_computed_in_float32(tmp_path):
    encoder = MLPEncoderConfig(hidden_layer_dims=[16, 16], hidden_layer_use_layernorm=True)
    env = Showing(VECTOR, gym.Box(-1, 1, (2,)))
    check_export(
        untrained(jrl.SAC(actor_encoder=encoder, compute_dtype="bfloat16"), env), tmp_path, 0.05
    )


@pytest.mark.long
def test_a_run_under_x64_is_exported(tmp_path):
    with jax.enable_x64():
        seen = gym.Dict(a=gym.Box(-3, 3, (6,), np.float64), b=gym.Discrete(3))
        check_export(untrained(jrl.PPO(**NORMALIZED), Showing(seen, TASKS["dict"][0])), tmp_path)


def test_a_mixed_strategy_draws_afresh_in_each_call_and_row(tmp_path):
    run = untrained(small_on_policy(Mixing), Forbidden(), noise=0.1)
    obs = {
        "observation": np.ones((20_000, 1), np.float32),
        "action_mask": np.tile(np.int8([0, 1, 1]), (20_000, 1)),
    }
    wanted = np.asarray(run.algo.distribution(run.state, obs).probs)[0]
    assert 0.1 < wanted[1] < 0.9
    for suffix in "onnx", "jax":
        jrl.export(tmp_path / f"policy.{suffix}", run)
    session = session_of(tmp_path / "policy.onnx")
    program = jax.export.deserialize((tmp_path / "policy.jax").read_bytes())
    for first, second in (
        [session.run(["action"], named(obs=obs))[0] for _ in range(2)],
        [program.call(jax.random.key(seed), obs) for seed in range(2)],
    ):
        assert first.min() == 1
        np.testing.assert_allclose(np.bincount(first) / len(first), wanted, atol=0.02)
        assert np.mean(first == second) == pytest.approx(np.sum(wanted**2), abs=0.02)


def test_a_refusal_names_the_operation_and_leaves_the_files_as_they_were(tmp_path):
    run = untrained(jrl.DQN(encoder=Spectrum()), "CartPole-v1")
    (tmp_path / "old.onnx").write_text("old")
    for name in "old.onnx", "new/policy.onnx":
        with pytest.raises(ValueError, match=r"`fft` in \S*encoder.*export to a \.jax file"):
            jrl.export(tmp_path / name, run)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ValueError, match=r"jrl-jax\[onnx\]"):
        jrl.export(tmp_path / "policy.onnx", jrl.load(SAVED / "ppo"))
