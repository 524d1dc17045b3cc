"""The particle world that all scenarios share: discs that accelerate, bump and speak."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jrl.core.inputs import as_int
from jrl.envs.builtin.mpe.geometry import offsets
from jrl.envs.drawing import COLOURS, Canvas

DT = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3

# The directions of the five moves: none, left, right, down and up.
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)


class Bodies(NamedTuple):
    """A number of like discs: a group of agents, or a kind of landmark."""

    number: int
    size: float = 0.05
    collides: bool = False
    moves: bool = True
    speaks: bool = False
    acceleration: float = 5.0
    max_speed: float = np.inf


@struct.dataclass
class State(environment.EnvState):
    position: Array  # [agents, 2], in the order of the groups
    velocity: Array  # [agents, 2]
    message: Array  # [agents, words]
    landmarks: Array  # [landmarks, 2]
    goals: Array  # [goals], each the index of a landmark


@struct.dataclass
class Params(environment.EnvParams):
    max_steps_in_episode: int = 25


@struct.dataclass
class MixedRewardParams(Params):
    local_ratio: float = 0.5  # The weight of an agent's own reward against the team's.


class World(environment.Environment[State, Any]):
    """A scenario gives its bodies, and writes `observe_groups` and `rewards`."""

    name = "mpe"
    cooperative = False
    words = 0
    goals = 0
    landmark_range = 1.0

    def __init__(
        self, agents: dict[str, Bodies], landmarks: list[Bodies], continuous_actions: bool
    ) -> None:
        self.agents, self.landmarks = agents, landmarks
        self.continuous_actions = continuous_actions
        self.groups = {
            group: as_int(bodies.number, f"The size of the group {group!r}", minimum=1)
            for group, bodies in agents.items()
        }

    def observe_groups(self, state: State) -> dict[str, Array]:
        """Return `{group: [agents, width]}`."""
        raise NotImplementedError

    def rewards(self, state: State, params: Any) -> Array:
        """Return `[agents]`, for the state after a step."""
        raise NotImplementedError

    @property
    def default_params(self) -> Any:
        return Params()

    def reset_env(self, key: Array, params: Any) -> tuple[Any, State]:
        agents, landmarks = sum(self.groups.values()), sum(kind.number for kind in self.landmarks)
        draws = jax.random.uniform(key, (agents + landmarks + self.goals, 2), jnp.float32)
        position, places, goals = jnp.split(draws, [agents, agents + landmarks])
        state = State(
            time=0,
            position=2 * position - 1,
            velocity=jnp.zeros((agents, 2), jnp.float32),
            message=jnp.zeros((agents, self.words), jnp.float32),
            landmarks=(2 * places - 1) * self.landmark_range,
            goals=(goals[:, 0] * landmarks).astype(jnp.int32),
        )
        return self.get_obs(state), state

    def step_env(self, key: Array, state: State, action: dict[str, Array], params: Any) -> Any:
        decoded = [self._decode(bodies, action[group]) for group, bodies in self.agents.items()]
        thrust, message = (jnp.concatenate(parts) for parts in zip(*decoded, strict=True))
        velocity = state.velocity * (1 - DAMPING) + (thrust + self._contact_force(state)) * DT
        max_speed = self.column("max_speed", landmarks=False)[:, None]
        if np.isfinite(max_speed).any():
            speed = jnp.linalg.norm(velocity, axis=1, keepdims=True)
            velocity = jnp.where(speed > max_speed, velocity / speed * max_speed, velocity)
        # As in mpe2, an agent moves by the velocity that it had before this step.
        position = state.position + state.velocity * DT
        state = state.replace(
            time=state.time + 1, position=position, velocity=velocity, message=message
        )
        reward = self.split(self.rewards(state, params).astype(jnp.float32))
        return self.get_obs(state), state, reward, jnp.array(False), {}

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Any:
        return {"agents": self.observe_groups(state)}

    def action_space(self, params: Any) -> Any:
        def space(bodies: Bodies) -> Any:
            moves, words = len(MOVES) * bodies.moves, self.words * bodies.speaks
            if self.continuous_actions:
                return spaces.Box(0.0, 1.0, (moves + words,))
            return spaces.Discrete(max(moves, 1) * max(words, 1))

        return spaces.Dict({group: space(bodies) for group, bodies in self.agents.items()})

    def observation_space(self, params: Any) -> Any:
        obs, _ = jax.eval_shape(self.reset, jax.eval_shape(jax.random.key, 0), params)
        boxes = {g: spaces.Box(-np.inf, np.inf, obs["agents"][g].shape[1:]) for g in self.groups}
        return spaces.Dict({"agents": spaces.Dict(boxes)})

    def draw(self, state: State, params: Any) -> np.ndarray:
        """Return a picture: groups in colours, goals marked, and each speaker's loudest word."""
        canvas, agents, size = Canvas(1.4), len(state.position), self.column("size")
        for index, centre in enumerate(state.landmarks):
            canvas.disc(centre, size[agents + index], "#44444480", "goal" * (index in state.goals))
        group = np.repeat(np.arange(len(self.groups)), list(self.groups.values()))
        for index, (centre, message) in enumerate(zip(state.position, state.message, strict=True)):
            said = f"says {message.argmax()}" if message.any() else ""
            canvas.disc(centre, size[index], COLOURS[group[index]] + "C0", said)
        return canvas.picture()

    def split(self, values: Array) -> dict[str, Array]:
        """Cut `[agents, ...]` into its groups."""
        parts = jnp.split(values, np.cumsum(list(self.groups.values()))[:-1])
        return dict(zip(self.groups, parts, strict=True))

    def column(self, field: str, landmarks: bool = True) -> np.ndarray:
        """Return a field of `Bodies` for each agent and then, optionally, each landmark."""
        kinds = [*self.agents.values(), *(self.landmarks if landmarks else [])]
        values = np.array([getattr(kind, field) for kind in kinds], np.float32)
        return np.repeat(values, [kind.number for kind in kinds])

    def _decode(self, bodies: Bodies, action: Array) -> tuple[Array, Array]:
        """Return a group's thrust `[agents, 2]` and message `[agents, words]`."""
        moves = len(MOVES) * bodies.moves
        if self.continuous_actions:
            move, message = jnp.split(jnp.clip(action, 0, 1).astype(jnp.float32), [moves], axis=1)
        else:
            word, direction = jnp.divmod(action, max(moves, 1))
            move = jax.nn.one_hot(direction, moves, dtype=jnp.float32)
            message = jax.nn.one_hot(word, self.words, dtype=jnp.float32)
        thrust = bodies.acceleration * (move[:, :, None] * MOVES[None, :moves]).sum(axis=1)
        silence = jnp.zeros((bodies.number, self.words), jnp.float32)
        return thrust, message if bodies.speaks else silence

    def _contact_force(self, state: State) -> Array:
        """Return `[agents, 2]`: the soft push of whatever each agent overlaps."""
        agents, solid = len(state.position), np.flatnonzero(self.column("collides"))
        size, collides = self.column("size"), self.column("collides", landmarks=False)
        away = -offsets(state.position, jnp.concatenate([state.position, state.landmarks])[solid])
        distance = jnp.linalg.norm(away, axis=-1)
        overlap = size[:agents, None] + size[None, solid] - distance
        depth = jax.nn.softplus(overlap / CONTACT_MARGIN) * CONTACT_MARGIN
        # An agent is at no distance from itself, and so has no direction to be pushed in.
        push = CONTACT_FORCE * collides[:, None] * depth / jnp.where(distance > 0, distance, 1)
        return (push[..., None] * away).sum(axis=1)
