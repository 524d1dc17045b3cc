"""An episode as an animation."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jrl.core.extras import extra
from jrl.core.files import Format, replacing
from jrl.core.inputs import as_int, as_path
from jrl.core.programs import shelved
from jrl.envs import Env
from jrl.envs.drawing import draw
from jrl.envs.env import is_on_host
from jrl.regimes.parts.collector import Collector
from jrl.regimes.parts.episodes import FALLBACK_TIME_LIMIT
from jrl.training.players import Player, policy_of_seats, seat
from jrl.training.relay.playing import pictures_of
from jrl.training.reset_seeds import OwnKeys, as_seeds, restarted
from jrl.training.scoring import players_key

FRAME_MILLISECONDS = 80
VIDEO = Format("a GIF or an MP4", (".gif", ".mp4"))


class Episode:
    """The pictures of one episode. It plays inline in a notebook.

    Attributes:
        frames: uint8 `[steps, height, width, 3]`, the state before each step.
    """

    def __init__(self, frames: np.ndarray) -> None:
        self.frames = frames

    def save(self, path: str | Path) -> None:
        """Write the episode as a GIF or, with the extra `video`, to a name that ends in .mp4."""
        imageio = mp4_library(path)
        with replacing(VIDEO.checked(path)) as draft:
            if imageio is None:
                draft.write_bytes(self.as_gif())
                return
            # Players want H.264 in this pixel format, which needs even sides.
            _, height, width, _ = self.frames.shape
            frames = np.pad(self.frames, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), "edge")
            options = {"codec": "libx264", "out_pixel_format": "yuv420p"}
            rate = 1000 / FRAME_MILLISECONDS
            imageio.imwrite(draft, frames, plugin="pyav", extension=".mp4", fps=rate, **options)

    def as_gif(self) -> bytes:
        """Return the content of a GIF file."""
        from PIL import Image

        file, (first, *rest) = io.BytesIO(), map(Image.fromarray, self.frames)
        first.save(
            file, "GIF", save_all=True, append_images=rest, duration=FRAME_MILLISECONDS, loop=0
        )
        return file.getvalue()

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.as_gif()).decode()
        return f'<img alt="An episode" src="data:image/gif;base64,{data}">'

    def __repr__(self) -> str:
        return f"Episode({len(self.frames)} frames)"


def mp4_library(path: Any) -> Any:
    """Return imageio if `path` names an MP4, and else None."""
    if as_path(path).suffix.lower() != ".mp4":
        return None
    # Its other plugin forks, which is not safe beside JAX's threads.
    extra("av", "video")
    return extra("imageio.v3", "video")


def render(
    run: Player | Mapping[str, Player],
    *,
    key: Array | None = None,
    seed: int | None = None,
    env: Any = None,
    max_steps: int = 500,
    sample: bool = False,
) -> Episode:
    """Play one episode for at most `max_steps`, and draw it.

    The player is a run's greedy policy, or any player or line-up of them that `cross_play` takes.
    With `sample`, runs draw their actions as they do in training. A reset `seed` gives the episode
    that it does in `evaluate`.
    """
    seats, env = seat(run, env, sample)
    length = min(as_int(max_steps, "max_steps", minimum=1), FALLBACK_TIME_LIMIT)
    env, seeds = (env, None) if seed is None else (OwnKeys()(env), as_seeds([seed]))
    key = players_key(key, seeds)
    if is_on_host(env):
        return Episode(np.stack(pictures_of(policy_of_seats, seats, env, key, length, seeds)))
    steps, done = jax.device_get(_roll(seats, env, key, seeds, length=length))
    frames = []
    for time in range(length):
        frames.append(draw(env, *jax.tree.map(lambda x, time=time: x[time, 0], steps)))
        if done[time, 0]:
            break
    return Episode(np.stack(frames))


@shelved
def _roll(seats: Any, env: Env, key: Array, seeds: Any, *, length: int) -> tuple[Any, Array]:
    policy, keys = policy_of_seats(seats, env.spec), jax.random.split(key, 1 + length)

    def step(before: Collector, key: Array) -> tuple[Collector, Any]:
        after, transition, _ = before.step(key, env, policy)
        return after, ((before.env_state, before.obs), transition.done)

    first = restarted(Collector.create(keys[0], env, policy, 1), env, seeds)
    return jax.lax.scan(step, first, keys[1:])[1]
