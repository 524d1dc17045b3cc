"""Files in the form of RL Baselines3 Zoo's. The expected defaults are Stable-Baselines3 2.9's."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.storage.plain import plain, revive
from jrl.training.plan import Plan

ENVS = {"dqn": "CartPole-v1", "qrdqn": "CartPole-v1"}


@pytest.fixture
def read(tmp_path):
    def read(name, *lines, text=None, env=None, encoding="utf-8", **options):
        path = tmp_path / "my settings.yml"
        body = "\n  ".join(["default:", "n_timesteps: !!float 5e4", *lines])
        path.write_text(text or body, encoding)
        return jrl.from_zoo(name, env or ENVS.get(name, "Pendulum-v1"), path, **options)

    return read


def fields(algo, expected):
    return {name: getattr(algo, name) for name in expected}


REPLAY = {"num_envs": 1, "buffer_size": 10**6, "learning_starts": 100, "n_step": 1, "gamma": 0.99}
Q = REPLAY | {"batch_size": 32, "train_freq": 4, "double": False, "tau": 1}
Q |= {"target_update_interval": 10_000}
CRITIC = REPLAY | {"batch_size": 256, "tau": 0.005, "max_grad_norm": None, "logit_penalty": 0}
SOFT = CRITIC | {"critic_learning_rate": 3e-4, "temperature": 1, "temperature_rate": 3e-4}
DEFAULTS = {
    "dqn": Q | {"loss": "huber", "learning_rate": 1e-4, "exploration_fraction": 0.1},
    "qrdqn": Q | {"atoms": 200, "distribution": "quantile", "max_grad_norm": None},
    "ppo": {"num_envs": 1, "n_steps": 2048, "batch_size": 64, "n_epochs": 10, "clip_range": 0.2},
    "a2c": {"n_steps": 5, "batch_size": 5, "gae_lambda": 1, "normalize_advantage": False},
    "ddpg": CRITIC | {"twin": False, "exploration_noise": 0, "target_noise": None},
    "td3": CRITIC | {"twin": True, "policy_delay": 2, "actor_learning_rate": 1e-3},
    "sac": SOFT | {"twin": True, "target_entropy": None, "use_sde": False},
    "tqc": SOFT | {"n_critics": 2, "n_quantiles": 25, "top_quantiles_to_drop": 2},
}


@pytest.mark.parametrize("name", DEFAULTS)
def test_what_is_left_out_has_the_default_of_stable_baselines(read, name):
    algo, steps = read(name)
    assert (type(algo).__name__.lower(), steps) == (name, 50_000)
    assert fields(algo, DEFAULTS[name]) == DEFAULTS[name]
    widths = {"ddpg": (400, 300), "td3": (400, 300), "sac": (256, 256), "tqc": (256, 256)}
    encoder = algo.critic_encoder if name in widths else algo.encoder
    assert encoder.hidden_layer_dims == widths.get(name, (64, 64))
    assert algo.replace(optimizer=revive(plain(algo.optimizer))) == algo, "it can be stored"


def test_the_number_of_updates_is_that_of_stable_baselines(read):
    chance = np.random.default_rng(0)
    for envs, every, starts, each in chance.integers([1, 1, 0, -1], [5, 9, 99, 4], (30, 4)):
        lines = f"n_envs: {envs}", f"train_freq: [{every}, step]", f"learning_starts: {starts}"
        algo, _ = read("dqn", *lines, f"gradient_steps: {each or 1}")
        taken = expected = 0
        while taken < 300:
            taken += envs * every
            expected += (taken > starts) * (envs * every if each < 0 else each or 1)
        plan = Plan.create(algo, 300, 1)
        assert (plan.stops[-1] - plan.warm) * algo.gradient_steps == expected


def test_anchors_schedules_and_policy_kwargs_are_read(read):
    text = """
    Base-v0: &base
      n_timesteps: 2e4
      learning_rate: lin_7e-4
      clip_range: lin_0.3
      normalize: "{'norm_obs': False}"
      gamma: 0.5
    Pendulum-v1:
      <<: *base
      gamma: 0.9
      use_sde: True
      sde_sample_freq: 04
      policy_kwargs: "dict(log_std_init=-2, ortho_init=False, activation_fn=nn.LeakyReLU,
                           net_arch=dict(pi=[8, 4], vf=[8, 4]))"
    """
    for encoding in "utf-8-sig", "utf-16":
        algo, steps = found = read("PPO", text=text, env="pendulum-v1", encoding=encoding)
    expected = {"learning_rate": 7e-4, "clip_range": 0.3, "gamma": 0.9, "sde_sample_freq": 4}
    expected |= dict.fromkeys(("linear_lr_decay", "linear_clip_decay", "normalize_rewards"), True)
    assert (fields(algo, expected), steps, found.entry) == (expected, 20_000, "Pendulum-v1")
    assert not algo.normalize_observations
    assert algo.log_std_init == pytest.approx(-2 - math.log(2)), "torques are in -2..2"
    assert algo.encoder == jrl.networks.MLPEncoderConfig(
        hidden_layer_dims=[8, 4], hidden_layer_activation="leaky_relu"
    )


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("sac", "ent_coef: 0.2", {"temperature": 0.2, "temperature_rate": 0}),
        ("sac", "ent_coef: auto_0.1", {"temperature": 0.1, "temperature_rate": 3e-4}),
        ("sac", "target_entropy: -3", {"target_entropy": -3}),
        ("sac", "policy_kwargs: {n_critics: 1, log_std_init: -1}", {"twin": False}),
        ("td3", "noise_type: normal\n  noise_std: 0.3", {"exploration_noise": 0.3}),
        ("dqn", "n_steps: 3", {"n_step": 3}),
        ("dqn", "target_update_interval: 2\n  tau: 0.5", {"tau": 0.75}),
        ("dqn", "target_update_interval: 10\n  n_envs: 4", {"target_update_interval": 8}),
        ("ppo", "n_steps: 16\n  clip_range_vf: -1", {"batch_size": 16, "clip_range_vf": None}),
    ],
)
def test_a_setting_keeps_its_meaning(read, name, line, expected):
    assert fields(read(name, line)[0], expected) == expected


@pytest.mark.parametrize(
    ("name", "line", "step"),
    [
        # The first step of PyTorch's optimizers at a rate of 1, for a gradient of 1e-5.
        ("a2c", "", 1e-5 / (1e-6 + 1e-5)),
        ("a2c", "use_rms_prop: false", 0.5),
        ("a2c", "policy_kwargs: dict(optimizer_class=RMSpropTFLike)", 1e-5 / 0.99**0.5),
        ("ppo", "", 0.5),
        ("qrdqn", "batch_size: 1000", 0.5),
        ("dqn", "", 1 / 1.001),
    ],
)
def test_the_optimizer_steps_as_pytorchs_does(read, name, line, step):
    optimizer, zero = read(name, line)[0].optimizer(1.0), jnp.zeros(())
    assert -optimizer.update(zero + 1e-5, optimizer.init(zero))[0] == pytest.approx(step, rel=1e-4)


def test_all_that_jrl_lacks_is_named_at_once(read):
    lines = (
        "noise_type: ornstein-uhlenbeck", "noise_std: 0.5", "train_freq: [1, episode]",
        "normalize: true", "replay_buffer_class: HerReplayBuffer", "env_wrapper: a.b.Mine",
        "policy_kwargs: dict(n_critics=5, optimizer_kwargs=dict(amsgrad=True))", "gama: 0.5",
    )  # fmt: skip
    with pytest.raises(ValueError, match=r"default in .*my settings") as error:
        read("td3", *lines)
    names = "ornstein", "episode", "norm_reward", "HerReplay", "a.b.Mine", "n_critics=5", "gama"
    assert all(name in str(error.value) for name in (*names, "optimizer_kwargs.amsgrad"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("policy_kwargs: dict(net_arch=[open(r'{}', 'w')])", "jrl runs none"),
        ("normalize: \"dict(norm_obs=open(r'{}', 'w'))\"", "jrl runs none"),
        ("gamma: !!python/object/apply:builtins.open ['{}', w]", "not plain YAML"),
        ("policy_kwargs: dict(net_arch=[8", "must be like dict"),
        ("policy_kwargs: dict(net_arch=dict(pi=[8], vf=[4]))", "pi unlike vf"),
        ("gamma: 0.9\n  gamma: 0.8", "line 4 gives gamma a second time"),
        ("n_steps: 1.024", "could be 1024 or 1.024"),
        ("learning_rate: exp_0.1", "learning_rate must be a number"),
        ("clip_range_vf: lin_0.1", "a schedule for clip_range_vf"),
        ("policy: CnnPolicy", "no pictures"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_run(read, tmp_path, line, message):
    with pytest.raises(ValueError, match=message):
        read("ppo", line.format(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


def test_an_entry_of_another_version_has_to_be_chosen(read):
    text = "default: {n_timesteps: 1}\nPendulum-v0: {n_timesteps: 2}"
    with pytest.raises(ValueError, match=r"entry=: Pendulum-v0, default\."):
        read("sac", text=text)
    assert read("sac", text=text, entry="pendulum-v0")[1] == 2
    assert read("dqn", text=text)[1] == 1


def test_the_config_of_a_trained_agent_is_read(read):
    text = """!!python/object/apply:collections.OrderedDict
- - - n_timesteps
    - 300.0
  - - train_freq
    - !!python/tuple [8, step]
"""
    algo, steps = read("sac", text=text)
    assert (algo.train_freq, steps) == (8, 300)


def test_the_env_gets_its_keywords_and_frames_but_keeps_those_it_was_given(read):
    lines = "frame_stack: 2", "env_kwargs: {g: 3.0, m: 2}"
    env = read("sac", *lines, env=jrl.make("Pendulum-v1", g=5.0)).env
    assert (env.spec.observation.shape, env.params.g, env.params.m) == ((6,), 5, 2)


def test_a_file_of_another_algorithm_is_refused(tmp_path):
    (tmp_path / "a2c.yml").write_text("default: {n_timesteps: 1}")
    with pytest.raises(ValueError, match="named for a2c, not ppo"):
        jrl.from_zoo("ppo", "CartPole-v1", tmp_path / "a2c.yml")


@pytest.mark.long
@pytest.mark.parametrize(("name", "count"), [("dqn", 1_687_206), ("ppo", 1_687_719)])
def test_the_atari_entry_has_the_papers_network(read, name, count):
    """Three convolutions and 512 features have 1,684,128 params, and each output adds 513."""
    pytest.importorskip("ale_py")
    text = (
        "atari: {n_timesteps: 1, policy: CnnPolicy, frame_stack: 4, env_wrapper: [a.AtariWrapper]}"
    )
    algo, _ = found = read(name, text=text, env="atari/Pong")
    state = jax.eval_shape(lambda: algo.init(jax.random.key(0), found.env.spec, 1))
    assert sum(x.size for x in jax.tree.leaves(state.learner.params)) == count
    assert jrl.envs.registry.keywords(found.env)["episodic_life"]


def test_the_algorithm_steps_with_that_epsilon(read):
    algo, zeros = read("ppo", "learning_rate: 1")[0], {"w": jnp.zeros(2)}
    optimizer = algo.transform(algo.learning_rate, jrl.schedules.Clock.create(1))
    updates, _ = optimizer.update({"w": jnp.full(2, 1e-5)}, optimizer.init(zeros))
    np.testing.assert_allclose(updates["w"], -0.5, rtol=1e-4)
