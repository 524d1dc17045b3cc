"""One picture of an environment's state, drawn on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jrl.envs.env import Env, source_state
from jrl.masks import without_mask
from jrl.spaces.readings import channels_first

PIXELS = 320
INK = "#444444"
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#999999")


class Canvas:
    """A square picture of the plane from `-extent` to `extent`, with y pointing up."""

    def __init__(self, extent: float) -> None:
        from PIL import Image, ImageDraw

        # Drawn at twice the size and then shrunk, since Pillow does not smooth edges.
        self._image, self._scale = Image.new("RGB", (2 * PIXELS,) * 2, "white"), PIXELS / extent
        self._pen = ImageDraw.Draw(self._image, "RGBA")

    def disc(self, centre: Any, radius: float, colour: str, label: str = "") -> None:
        x, y = self._pixel(centre)
        self._pen.circle((x, y), radius * self._scale, fill=colour)
        self._pen.text((x, y - radius * self._scale), label, INK, anchor="md", font_size=24)

    def line(self, points: Any, width: float, colour: str = INK) -> None:
        self._pen.line([self._pixel(p) for p in points], colour, max(1, int(width * self._scale)))

    def picture(self) -> np.ndarray:
        return np.asarray(self._image.reduce(2))

    def _pixel(self, point: Any) -> tuple[float, float]:
        return PIXELS + float(point[0]) * self._scale, PIXELS - float(point[1]) * self._scale


def draw(env: Env, state: Any, obs: Any) -> np.ndarray:
    """Return a uint8 picture `[height, width, 3]`.

    An env may draw itself with a method `draw(state, params)` that returns such a picture.
    """
    state = source_state(state)
    if hasattr(env.source, "draw"):
        return np.asarray(env.source.draw(state, env.params), np.uint8)
    if env.name in _CLASSIC:
        return _CLASSIC[env.name](state, env.params).picture()
    if hasattr(getattr(env.source, "env", None), "draw"):  # Inside an adapter.
        return np.asarray(env.source.env.draw(state.inner, env.params), np.uint8)
    if hasattr(env.source, "render"):
        return _picture_of(env.source.render(state, env.params))
    if np.ndim(seen := without_mask(obs)) in (2, 3):
        is_first = channels_first(without_mask(env.spec.observation))
        return _grid(np.moveaxis(seen, 0, -1) if is_first else np.atleast_3d(seen))
    raise ValueError(
        f"{env.name} cannot be drawn. Give it a method draw(state, params) that returns a uint8 "
        "picture [height, width, 3]."
    )


def _grid(obs: np.ndarray) -> np.ndarray:
    """Colour each cell by the last channel that is on. uint8 RGB is a picture already."""
    if obs.dtype == np.uint8 and obs.shape[-1] == 3:
        picture = obs
    else:
        picture = np.full((*obs.shape[:2], 3), 24, np.uint8)
        for channel in range(obs.shape[-1]):
            picture[obs[..., channel] > 0] = list(
                bytes.fromhex(COLOURS[channel % len(COLOURS)][1:])
            )
    zoom = max(1, PIXELS // max(obs.shape[:2]))
    return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)


def _picture_of(rendered: Any) -> np.ndarray:
    """gymnax's envs give a figure with its axes, or one of a figure's parts. Some give pixels."""
    rendered = rendered[0] if isinstance(rendered, tuple | list) else rendered
    if hasattr(rendered, "figure"):
        return _rasterize(rendered.figure)
    pixels = np.asarray(rendered)
    if pixels.ndim != 3 or pixels.dtype != np.uint8 or pixels.shape[-1] not in (3, 4):
        raise ValueError(
            f"The env's render gives {type(rendered).__name__} {pixels.shape}, and not a figure or "
            "uint8 pixels [height, width, 3]. Give it a method draw(state, params) that does."
        )
    return pixels[..., :3]


def _rasterize(figure: Any) -> np.ndarray:
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    pyplot.close(figure)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def _up(angle: float) -> np.ndarray:
    return np.array([np.sin(angle), np.cos(angle)])


def _cart_pole(state: Any, params: Any) -> Canvas:
    canvas, cart = Canvas(1.15 * params.x_threshold), np.array([state.x, -0.5])
    canvas.line([(-params.x_threshold, -0.65), (params.x_threshold, -0.65)], 0.02)
    canvas.line([(state.x - 0.3, -0.5), (state.x + 0.3, -0.5)], 0.3, COLOURS[1])
    canvas.line([cart, cart + 2 * params.length * _up(state.theta)], 0.08, COLOURS[0])
    return canvas


def _linkage(extent: float, *links: np.ndarray) -> Canvas:
    canvas, joints = Canvas(extent), np.cumsum([np.zeros(2), *links], axis=0)
    canvas.line(joints, 0.05 * extent, COLOURS[1])
    for joint in joints:
        canvas.disc(joint, 0.045 * extent, COLOURS[0])
    return canvas


def _mountain_car(state: Any, params: Any) -> Canvas:
    def place(x: Any) -> np.ndarray:
        return np.stack([x + 0.3, 0.45 * np.sin(3 * x)], axis=-1)

    canvas = Canvas(1.0)
    canvas.line(place(np.linspace(params.min_position, params.max_position, 60)), 0.015)
    canvas.disc(place(params.goal_position), 0.03, COLOURS[2], "goal")
    canvas.disc(place(np.squeeze(state.position)), 0.06, COLOURS[0])
    return canvas


_CLASSIC: dict[str, Callable[[Any, Any], Canvas]] = {
    "CartPole-v1": _cart_pole,
    "Pendulum-v1": lambda state, _: _linkage(1.3, _up(-state.theta)),
    "Acrobot-v1": lambda state, _: _linkage(
        2.3, -_up(-state.joint_angle1), -_up(-state.joint_angle1 - state.joint_angle2)
    ),
    "MountainCar-v0": _mountain_car,
    "MountainCarContinuous-v0": _mountain_car,
}
