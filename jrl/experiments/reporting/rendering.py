"""An episode as an animation."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.core.files import Format, replacing
from jrl.core.inputs import as_int, as_key
from jrl.core.programs import shelved
from jrl.envs import Env
from jrl.envs.drawing import draw
from jrl.envs.env import is_on_host
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import FALLBACK_TIME_LIMIT
from jrl.training.players import Player, policy_of_seats, seat
from jrl.training.relay.playing import pictures_of

FRAME_MILLISECONDS = 80
GIF = Format("a GIF", (".gif",))


class Episode:
    """The pictures of one episode. It plays inline in a notebook.

    Attributes:
        frames: uint8 `[steps, height, width, 3]`, the state before each step.
    """

    def __init__(self, frames: np.ndarray) -> None:
        self.frames = frames

    def save(self, path: str | Path) -> None:
        """Write the episode as a GIF."""
        with replacing(GIF.checked(path)) as draft:
            draft.write_bytes(self._gif())

    def _gif(self) -> bytes:
        from PIL import Image

        file, (first, *rest) = io.BytesIO(), map(Image.fromarray, self.frames)
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0
        )
        return file.getvalue()

    def _repr_html_(self) -> str:
        data = base64.b64encode(self._gif()).decode()
        return f'<img alt="An episode" src="data:image/gif;base64,{data}">'

    def __repr__(self) -> str:
        return f"Episode({len(self.frames)} frames)"


def render(
    run: Player | Mapping[str, Player],
    *,
    key: Array,
    env: Any = None,
    max_steps: int = 500,
    sample: bool = False,
) -> Episode:
    """Play one episode for at most `max_steps`, and draw it.

    The player is a run's greedy policy, or any player or line-up of them that `cross_play` takes.
    With `sample`, runs draw their actions as they do in training.
    """
    seats, env = seat(run, env, sample)
    length = min(as_int(max_steps, "max_steps", minimum=1), FALLBACK_TIME_LIMIT)
    if is_on_host(env):
        return Episode(np.stack(pictures_of(policy_of_seats, seats, env, as_key(key), length)))
    steps, done = jax.device_get(_roll(seats, env, as_key(key), length=length))
    frames = []
    for time in range(length):
        frames.append(draw(env, *jax.tree.map(lambda x, time=time: x[time, 0], steps)))
        if done[time, 0]:
            break
    return Episode(np.stack(frames))


@shelved
def _roll(seats: Any, env: Env, key: Array, *, length: int) -> tuple[Any, Array]:
    policy, keys = policy_of_seats(seats, env.spec), jax.random.split(key, 1 + length)

    def step(before: Collector, key: Array) -> tuple[Collector, Any]:
        after, transition, _ = before.step(key, env, policy)
        return after, ((before.env_state, before.obs), transition.done)

    return jax.lax.scan(step, Collector.create(keys[0], env, policy, 1), keys[1:])[1]
