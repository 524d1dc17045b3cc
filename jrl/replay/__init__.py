"""Experience replay on the device."""

from jrl.replay.prioritized import PrioritizedReplay
from jrl.replay.uniform import Replay

__all__ = ["PrioritizedReplay", "Replay"]
