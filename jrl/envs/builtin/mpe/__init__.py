"""The multi-agent particle environments (Lowe et al., 2017), with the dynamics of mpe2 1.2."""

from jrl.envs.builtin.mpe.adversary import Adversary
from jrl.envs.builtin.mpe.crypto import Crypto
from jrl.envs.builtin.mpe.push import Push
from jrl.envs.builtin.mpe.reference import Reference
from jrl.envs.builtin.mpe.simple import Simple
from jrl.envs.builtin.mpe.speaker_listener import SpeakerListener
from jrl.envs.builtin.mpe.spread import Spread
from jrl.envs.builtin.mpe.tag import Tag
from jrl.envs.builtin.mpe.world_comm import WorldComm

SCENARIOS = {
    cls.name: cls
    for cls in (Simple, Spread, SpeakerListener, Reference, Tag, Adversary, Push, Crypto, WorldComm)
}
