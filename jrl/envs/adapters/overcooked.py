"""JaxMARL's Overcooked, as an object or by the name of a layout."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jrl.core.extras import extra
from jrl.envs.adapters.from_jaxmarl import SharesReward, State, state_with
from jrl.envs.drawing import COLOURS, Canvas
from jrl.envs.env import TRACKED

LAYOUTS = "cramped_room", "asymm_advantages", "coord_ring", "forced_coord", "counter_circuit"
_SOUP_REWARD = 20
# The observation's channels, with the colours of what fills a cell and of what lies on one.
_CELLS = {11: "#DDDDDD", 10: "#444444", 12: COLOURS[6], 14: COLOURS[5], 15: COLOURS[2]}
_THINGS = {23: COLOURS[6], 22: COLOURS[5], 16: COLOURS[6], 18: COLOURS[4], 21: COLOURS[3]}


@struct.dataclass
class Kitchen(State):
    soups: Array


class Cooking(SharesReward):
    """A soup pays the team 20, half of it to each cook. `info` has each cook's shaped reward."""

    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        obs, state = super().reset_env(key, params)
        return obs, Kitchen(**vars(state), soups=jnp.float32(0))

    def step_env(self, key: Array, state: Any, action: dict[str, Array], params: Any) -> Any:
        obs, after, reward, terminated, info = super().step_env(key, state, action, params)
        soups = state.soups + reward["agent"].sum() / _SOUP_REWARD
        info |= {"soups": soups, TRACKED: {"soups": soups}}
        return obs, Kitchen(**vars(after), soups=soups), reward, terminated, info

    def draw(self, state: State, params: Any) -> np.ndarray:
        kitchen = state_with("agent_dir", state.inner)
        layers = np.asarray(self.env.get_obs(kitchen)["agent_0"])
        height, width, _ = layers.shape
        canvas = Canvas(max(height, width) / 2)

        def places(channel: int) -> np.ndarray:
            rows, columns = np.nonzero(layers[..., channel])
            return np.stack([columns - (width - 1) / 2, (height - 1) / 2 - rows], axis=1)

        for channel, colour in _CELLS.items():
            for x, y in places(channel):
                canvas.line([(x - 0.48, y), (x + 0.48, y)], 0.96, colour)
        for cook, (right, down) in enumerate(kitchen.agent_dir):
            (place,) = places(cook)
            canvas.line([place, place + 0.48 * np.array([right, -down])], 0.1)
            canvas.disc(place, 0.35, COLOURS[cook])
        for channel, colour in _THINGS.items():
            for place in places(channel):
                canvas.disc(place, 0.18, colour)
        return canvas.picture()


class Overcooked(Cooking):
    """One of JaxMARL's layouts."""

    def __init__(self, layout: str, /, random_reset: bool = False, max_steps: int = 400) -> None:
        overcooked = extra("jaxmarl.environments.overcooked", "jaxmarl")
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            env = overcooked.Overcooked(
                overcooked.overcooked_layouts[layout], random_reset, max_steps
            )
        super().__init__(env, cooperative=True)
        self.layout = layout

    @property
    def name(self) -> str:
        return f"overcooked/{self.layout}"
