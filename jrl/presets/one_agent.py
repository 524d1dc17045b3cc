"""Tuned settings for one agent."""

from jrl.networks import CNNEncoderConfig, MLPEncoderConfig, RecurrentEncoderConfig
from jrl.presets.entry import Preset

_MEMORY = {"encoder": RecurrentEncoderConfig(hidden_dim=32)}
_NORMED = MLPEncoderConfig(hidden_layer_dims=(64, 64), hidden_layer_use_layernorm=True)
_WIDE = MLPEncoderConfig(hidden_layer_dims=(128, 128))
_WIDE_NORMED = _WIDE.replace(hidden_layer_use_layernorm=True)

_CONTROL_Q = {"encoder": _NORMED, "num_envs": 4, "n_step": 4}
# Once the pole stands, all values are alike, and a policy may drift off the track unseen. Random
# actions keep the edges in the data, and wider gaps keep noise from choosing.
_CARTPOLE_Q = _CONTROL_Q | {
    "normalize_observations": True,
    "learning_rate": 2.6e-3,
    "gap_coef": 0.9,
    "exploration_final_eps": 0.3,
}
_CARTPOLE_RAINBOW = {
    "encoder": _NORMED,
    "normalize_observations": True,
    "learning_rate": 2e-3,
    "n_step": 4,
    "gap_coef": 0.9,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.15,
    "v_min": 0,
    "v_max": 100,
    "atoms": 21,
}
_CARTPOLE_PQN = {
    "normalize_observations": True,
    "dueling": True,
    "learning_rate": 2e-3,
    "q_lambda": 0.9,
    "gap_coef": 0.9,
    "exploration_final_eps": 0.55,
}
# Here and on MountainCar, seeds find the goal reliably only with LayerNorm and raw observations.
_ACROBOT = _CONTROL_Q | {
    "encoder": _WIDE_NORMED,
    "dueling": True,
    "n_step": 2,
    "num_envs": 2,
    "batch_size": 64,
    "learning_rate": 1.5e-3,
    "tau": 0.015,
    "exploration_fraction": 0.07,
    "exploration_final_eps": 0.12,
}
_MOUNTAIN_CAR = _CONTROL_Q | {
    "learning_rate": 6e-3,
    "tau": 0.02,
    "buffer_size": 20_000,
    # Greedy play finds the goal sooner than random actions do.
    "exploration_fraction": 0.05,
    "exploration_final_eps": 0.02,
}
_CONTROL_PPO = {"batch_size": 128, "n_epochs": 10}
# With a shorter horizon, a slow drift off the track goes unseen.
_CARTPOLE_PPO = _CONTROL_PPO | {"normalize_observations": True}
_NORMALIZED = {"normalize_observations": True, "normalize_rewards": True}
_PENDULUM_PPO = (
    _CONTROL_PPO
    | _NORMALIZED
    | {
        "learning_rate": 5.3e-4,
        "gamma": 0.98,
        "gae_lambda": 0.92,
        "clip_range": 0.36,
    }
)
_PENDULUM = {"critic_encoder": _NORMED, "n_step": 3, "learning_starts": 500}
_PENDULUM_DDPG = _PENDULUM | {"critic_learning_rate": 1.2e-2, "gamma": 0.98, "tau": 0.12}
_PENDULUM_TD3 = _PENDULUM | {
    "actor_learning_rate": 3.3e-3,
    "critic_learning_rate": 3.5e-3,
    "gamma": 0.96,
    "tau": 0.087,
}
_PENDULUM_SAC = _PENDULUM | {
    "actor_learning_rate": 2.7e-3,
    "critic_learning_rate": 6.9e-3,
    "gamma": 0.97,
    "tau": 0.13,
    "num_envs": 2,
}
_PENDULUM_CROSSQ = {
    "actor_learning_rate": 5e-3,
    "critic_learning_rate": 5e-3,
    "gamma": 0.97,
    "n_step": 2,
    "num_envs": 1,
    "learning_starts": 200,
}
_BITS = {
    "hindsight": "future",
    # One network for bits and goal together, since it has to compare them.
    "encoder": MLPEncoderConfig(hidden_layer_dims=(256,)),
    "dueling": True,
    "n_step": 1,
    "gamma": 0.97,
    "num_envs": 8,
}
_SNAKE = {
    "learning_rate": 2e-3,
    "gamma": 0.95,
    "tau": 0.05,
    "n_step": 1,
    "dueling": True,
    "batch_size": 64,
    "train_freq": 2,
    "exploration_fraction": 0.15,
    "exploration_final_eps": 0.0,
}
# PQN's published settings, with half the widths, and a quarter of the updates at a higher rate.
_MINATAR = {
    "encoder": CNNEncoderConfig(
        cnn_filter_specifiers=[[8, 3, 1, "valid"], [64, 8, 1, "valid"]], cnn_use_layernorm=True
    ),
    "learning_rate": 2e-3,
    "num_envs": 128,
    "n_epochs": 1,
    "batch_size": 256,
    "exploration_fraction": 0.1,
    "exploration_final_eps": 0.02,
}
_LANDER = _NORMALIZED | {
    "n_steps": 256,
    "n_epochs": 8,
    "gamma": 0.999,
    "gae_lambda": 0.98,
    "ent_coef": 0.01,
    "learning_rate": 1.5e-3,
}
_LANDER_Q = {
    "encoder": _WIDE_NORMED,
    "normalize_observations": True,
    "dueling": True,
    "loss": "huber",
    "num_envs": 4,
    "gradient_steps": 4,
    "batch_size": 64,
    "tau": 0.01,
    "exploration_fraction": 0.1,
    "exploration_final_eps": 0.02,
}
_SWINGUP = {
    "normalize_observations": True,
    "num_envs": 16,
    "n_step": 3,
    "gradient_steps": 2,
    "learning_starts": 5_000,
}
_CHEETAH = {
    "actor_encoder": MLPEncoderConfig(hidden_layer_dims=(128, 128)),
    "critic_encoder": _WIDE_NORMED,
    "normalize_observations": True,
    "gamma": 0.98,
    "gradient_steps": 8,
    "policy_delay": 2,
    "tau": 0.02,
    "learning_starts": 2_000,
    "actor_learning_rate": 3e-3,
    "critic_learning_rate": 3e-3,
    "temperature_rate": 3e-3,
}
_MUJOCO = {"normalize_observations": True, "learning_starts": 2_000, "temperature_rate": 3e-3}
_CROSS_CHEETAH = _MUJOCO | {
    "actor_encoder": _WIDE,
    "critic_encoder": _WIDE,
    "gamma": 0.98,
    "gradient_steps": 6,
    "actor_learning_rate": 3e-3,
    "critic_learning_rate": 3e-3,
}
_HOPPER = _MUJOCO | {
    "critic_encoder": _NORMED,
    "n_quantiles": 10,
    "top_quantiles_to_drop": 1,
    "gamma": 0.994,
    "n_step": 5,
    "tau": 0.02,
    "gradient_steps": 8,
    "policy_delay": 2,
    "actor_learning_rate": 2e-3,
    "critic_learning_rate": 4e-3,
    # With falling rates or a falling temperature, seeds keep the first gait that they find.
    "linear_lr_decay": False,
    "temperature": 0.3,
    "temperature_rate": 0.0,
}
# The settings and the protocol of Gallici et al. (2025).
_ATARI = {
    "encoder": CNNEncoderConfig(
        cnn_filter_specifiers=[
            [32, 8, 4, "valid"],
            [64, 4, 2, "valid"],
            [64, 3, 1, "valid"],
            [512, 7, 1, "valid"],
        ],
        cnn_use_layernorm=True,
        cnn_kernel_initializer="he_normal",
    ),
    "optimizer": "radam",
    "learning_rate": 2.5e-4,
    "linear_lr_decay": False,
    "num_envs": 128,
    "n_epochs": 2,
    "exploration_fraction": 0.1,
    "exploration_final_eps": 0.001,
}
_NOT_STICKY = {"repeat_action_probability": 0.0, "episodic_life": True}

PRESETS = [
    Preset("dqn", "CartPole-v1", 50_000, _CARTPOLE_Q),
    Preset("dqn", "Acrobot-v1", 100_000, _ACROBOT),
    Preset("dqn", "MountainCar-v0", 120_000, _MOUNTAIN_CAR),
    Preset("dqn", "MemoryChain-bsuite", 30_000, _MEMORY),
    Preset("dqn", "Snake-misc", 1_200_000, _SNAKE),
    Preset("dqn", "gymnasium/LunarLander-v3", 100_000, _LANDER_Q),
    Preset("dqn", "bit_flip", 320_000, _BITS),
    Preset("rainbow", "CartPole-v1", 100_000, _CARTPOLE_RAINBOW),
    Preset("pqn", "CartPole-v1", 409_600, _CARTPOLE_PQN),
    Preset("pqn", "Asterix-MinAtar", 2_048_000, _MINATAR),
    # Seeds stall at one wall of bricks, and need the full widths and more steps to get past it.
    Preset("pqn", "Breakout-MinAtar", 4_997_120, _MINATAR | {"encoder": None}),
    Preset("pqn", "Freeway-MinAtar", 2_560_000, _MINATAR),
    Preset("pqn", "SpaceInvaders-MinAtar", 4_096_000, _MINATAR),
    Preset("pqn", "atari/Pong", 2_998_272, _ATARI, keywords=_NOT_STICKY),
    Preset("ppo", "CartPole-v1", 100_352, _CARTPOLE_PPO),
    Preset("ppo", "Pendulum-v1", 100_352, _PENDULUM_PPO),
    Preset("ppo", "MemoryChain-bsuite", 51_200, _MEMORY),
    Preset("ppo", "gymnasium/LunarLander-v3", 819_200, _LANDER),
    Preset("sac", "playground/CartpoleSwingup", 400_000, _SWINGUP),
    Preset("sac", "gymnasium/HalfCheetah-v5", 100_000, _CHEETAH),
    Preset("crossq", "gymnasium/HalfCheetah-v5", 100_000, _CROSS_CHEETAH),
    Preset("tqc", "gymnasium/Hopper-v5", 100_000, _HOPPER),
    Preset("ddpg", "Pendulum-v1", 20_000, _PENDULUM_DDPG),
    Preset("td3", "Pendulum-v1", 20_000, _PENDULUM_TD3),
    Preset("sac", "Pendulum-v1", 10_000, _PENDULUM_SAC),
    Preset("tqc", "Pendulum-v1", 10_000, _PENDULUM_SAC),
    Preset("crossq", "Pendulum-v1", 5_000, _PENDULUM_CROSSQ),
]
