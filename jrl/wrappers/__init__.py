"""Changes to any environment. Each takes whatever `jrl.make` takes, and returns a `jrl.Env`."""

from jrl.wrappers.base import Wrapper, WrapperState
from jrl.wrappers.keeping import keep_info
from jrl.wrappers.observations import map_observation, stack_frames
from jrl.wrappers.randomizing import randomize
from jrl.wrappers.steps import finite_horizon, map_reward, repeat_action
from jrl.wrappers.tracking import track

__all__ = [
    "Wrapper",
    "WrapperState",
    "finite_horizon",
    "keep_info",
    "map_observation",
    "map_reward",
    "randomize",
    "repeat_action",
    "stack_frames",
    "track",
]
