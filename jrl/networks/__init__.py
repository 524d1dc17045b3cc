"""Network configs under RLlib's names, and the Flax modules that they build."""

from jrl.networks.board import BoardEncoderConfig
from jrl.networks.calls import Ensemble, FlaxNetwork, Group, Mode, Network, Pass
from jrl.networks.cnn import CNNEncoderConfig
from jrl.networks.cnn_transpose import CNNTransposeHeadConfig
from jrl.networks.config import Encoder, ModelConfig
from jrl.networks.encoders import build_encoder
from jrl.networks.fully_connected import FullyConnectedNetwork
from jrl.networks.heads import NoisyDense
from jrl.networks.mixer import MonotonicMixer
from jrl.networks.mlp import FreeLogStdMLPHeadConfig, MLPEncoderConfig, MLPHeadConfig
from jrl.networks.modes import for_acting, for_learning
from jrl.networks.multi_stream import MultiStreamEncoderConfig
from jrl.networks.paired import ActorCriticEncoderConfig
from jrl.networks.recurrent import RecurrentEncoderConfig
from jrl.networks.residual import ResidualEncoderConfig

__all__ = [
    "ActorCriticEncoderConfig",
    "BoardEncoderConfig",
    "CNNEncoderConfig",
    "CNNTransposeHeadConfig",
    "Encoder",
    "Ensemble",
    "FlaxNetwork",
    "FreeLogStdMLPHeadConfig",
    "FullyConnectedNetwork",
    "Group",
    "MLPEncoderConfig",
    "MLPHeadConfig",
    "Mode",
    "ModelConfig",
    "MonotonicMixer",
    "MultiStreamEncoderConfig",
    "Network",
    "NoisyDense",
    "Pass",
    "RecurrentEncoderConfig",
    "ResidualEncoderConfig",
    "build_encoder",
    "for_acting",
    "for_learning",
]
