"""Tuned settings for games."""

from jrl.addons import League
from jrl.networks import ActorCriticEncoderConfig, BoardEncoderConfig, ResidualEncoderConfig
from jrl.presets.entry import Preset

_TIC_TAC_TOE = {
    "encoder": ResidualEncoderConfig(hidden_dim=64, num_blocks=2, expansion=2),
    "simulations": 32,
    # The network must know positions that good play never reaches.
    "random_moves": 0.4,
    "gradient_steps": 16,
}
_CONNECT_FOUR = {"random_moves": 0.15, "learning_rate": 3e-3}
_LEAGUE = {
    "addons": League(),
    "encoder": ActorCriticEncoderConfig(base_encoder_config=BoardEncoderConfig(num_blocks=1)),
    "num_envs": 64,
    "n_steps": 32,
    "n_epochs": 2,
    "gamma": 0.9,
    "ent_coef": 0.03,
    "learning_rate": 3e-3,
}
_KUHN = {
    "ent_coef": 0.005,
    "barrier_coef": 0.0,
    "magnet_coef": 0.3,
    "magnet_rate": 0.005,
    "learning_rate": 1e-3,
}
# A weaker or a faster magnet lets the players circle the equilibrium.
_LEDUC = {"magnet_rate": 6e-4}

PRESETS = [
    Preset("alphazero", "pgx/tic_tac_toe", 409_600, _TIC_TAC_TOE),
    Preset("alphazero", "pgx/connect_four", 1_536_000, _CONNECT_FOUR),
    Preset("ppo", "pgx/connect_four", 1_024_000, _LEAGUE),
    Preset("mmd", "kuhn_poker", 20_480_000, _KUHN),
    Preset("mmd", "leduc_poker", 147_456_000, _LEDUC),
]
