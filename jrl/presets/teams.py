"""Tuned settings for teams."""

from jrl.networks import MLPEncoderConfig
from jrl.presets.entry import Preset

_RIVALS = {
    "n_step": 3,
    "actor_learning_rate": 2e-3,
    "critic_learning_rate": 4e-3,
    "logit_penalty": 1e-2,
}
_TEAM = _RIVALS | {"critic": "shared", "teammate_actions": "policy"}
# The speaker's inputs are much alike, and a listener that hears one message learns to ignore it.
# Normalising sets the messages apart from the start, and a small penalty lets them stay so. Plain
# ReLUs would die, and leave two goals with one message.
_LEAKY = MLPEncoderConfig(hidden_layer_dims=(64, 64), hidden_layer_activation="leaky_relu")
_SPELLING = _TEAM | {"normalize_observations": True, "actor_encoder": _LEAKY}
_TALKING = _SPELLING | {"logit_penalty": 1e-3}
_ALIKE = _TEAM | {"share_parameters": True}
_RELU = MLPEncoderConfig(hidden_layer_dims=(64, 64))
_ROLLOUTS = {
    "encoder": _RELU,
    "normalize_observations": True,
    "num_envs": 64,
    "n_steps": 32,
    "batch_size": 512,
    "n_epochs": 2,
    "learning_rate": 3e-3,
    "ent_coef": 0.01,
}
_SPREAD = _ROLLOUTS | {
    "critic": "shared",
    "agent_id": False,
    "num_envs": 128,
    "batch_size": 1024,
    "n_epochs": 4,
    "gamma": 0.9,
    "gae_lambda": 0.8,
}
_SPEAKER = _ROLLOUTS | {"encoder": _LEAKY, "n_epochs": 4, "gamma": 0.95}
_KITCHEN = _ROLLOUTS | {
    "normalize_observations": False,
    "num_envs": 32,
    "n_steps": 64,
    "learning_rate": 1e-3,
    "shaping_steps": 700_000,
}
_BATTLE = _ROLLOUTS | {"gae_lambda": 0.8, "ent_coef": 0.02}
_MARINES = _ROLLOUTS | {
    "encoder": MLPEncoderConfig(hidden_layer_dims=(128, 128), hidden_layer_use_layernorm=True),
    "batch_size": 256,
    "gae_lambda": 0.6,
    "ent_coef": 0.06,
    "linear_ent_decay": True,
}
_BATTLE_Q = {
    "encoder": _RELU.replace(hidden_layer_use_layernorm=True),
    "normalize_observations": True,
    "exploration_fraction": 0.1,
    "exploration_final_eps": 0.03,
}
_BATTLE_REPLAY = _BATTLE_Q | {
    "num_envs": 32,
    "batch_size": 64,
    "learning_starts": 5_000,
    "tau": 0.01,
}
_BATTLE_PQN = _BATTLE_Q | {
    "num_envs": 64,
    "batch_size": 256,
    "n_epochs": 2,
    "learning_rate": 2e-3,
    "exploration_final_eps": 0.02,
}

PRESETS = [
    *(
        Preset(name, "mpe/simple_speaker_listener", 200_000, _TALKING)
        for name in ("maddpg", "matd3", "haddpg", "hatd3", "hasac")
    ),
    Preset("maddpg", "mpe/simple_speaker_listener", 400_000, _SPELLING, discrete=True),
    Preset("maddpg", "mpe/simple_spread", 600_000, _ALIKE),
    Preset("maddpg", "mpe/simple_reference", 600_000, _ALIKE),
    Preset("maddpg", "mpe/simple_tag", 300_000, _RIVALS),
    Preset("maddpg", "kuhn_poker", 200_000, {"gamma": 1.0, "logit_penalty": 0.03}),
    Preset("mappo", "mpe/simple_spread", 2_998_272, _SPREAD),
    Preset("happo", "mpe/simple_speaker_listener", 1_536_000, _SPEAKER),
    Preset("ippo", "smax/3m", 2_998_272, _MARINES | {"gae_lambda": 0.75}),
    Preset("mappo", "smax/3m", 2_998_272, _MARINES | {"critic": "shared"}),
    Preset("happo", "smax/3m", 2_998_272, _MARINES),
    *(Preset(name, "smax/3m", 1_500_000, _BATTLE_REPLAY) for name in ("vdn", "qmix")),
    Preset("pqnvdn", "smax/3m", 2_048_000, _BATTLE_PQN),
    Preset("mappo", "smax/2s3z", 1_536_000, _BATTLE | {"critic": "shared"}),
    Preset("vdn", "smax/2s3z", 1_500_000, _BATTLE_REPLAY),
    Preset("ippo", "overcooked/cramped_room", 1_536_000, _KITCHEN),
]
