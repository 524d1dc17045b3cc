"""The multi-agent particle environments (Lowe et al., 2017), with the dynamics of mpe2 1.2."""

from jrl.envs.mpe.adversary import Adversary
from jrl.envs.mpe.crypto import Crypto
from jrl.envs.mpe.push import Push
from jrl.envs.mpe.reference import Reference
from jrl.envs.mpe.simple import Simple
from jrl.envs.mpe.speaker_listener import SpeakerListener
from jrl.envs.mpe.spread import Spread
from jrl.envs.mpe.tag import Tag
from jrl.envs.mpe.world_comm import WorldComm

SCENARIOS = {
    cls.name: cls
    for cls in (Simple, Spread, SpeakerListener, Reference, Tag, Adversary, Push, Crypto, WorldComm)
}
