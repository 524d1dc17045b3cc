"""Experience replay on the device."""

from jrl.replay.uniform import Replay

__all__ = ["Replay"]
