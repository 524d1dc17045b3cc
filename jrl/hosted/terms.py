"""What is settled once for a Python env, and what its steps look like from then on."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Under this key, `info` has the task's own reward if learning is paid another.
SCORE = "task_reward"
# Under this one, it says that learning takes the step as an end, though the episode goes on.
LIFE_LOST = "ends_for_learning"


class Terms(NamedTuple):
    """How every copy of an env is run.

    Attributes:
        size: The envs that one object of the user's stands for.
        masked: The groups whose masks move from `info` into the observation. One agent is `""`.
        standardized: jrl's normaliser takes over from `NormalizeObservation`.
        bounded: jrl's clipping takes over from `ClipAction`.
        scored: Wrappers change what learning is paid, so `info` has `SCORE` and `LIFE_LOST`.
        learners: The classes of a user's wrappers whose rewards depend on earlier episodes.
        reseeded: The env forgets its seed at a reset that has none, so each reset gets one.
        literal: Nothing is taken over and no later mask is looked for, for a run trained so.
        marked: The place of the normalised observations shows marks, to see where they go.
        seats: The players of a game that take turns, or 0.
    """

    size: int = 1
    masked: frozenset[str] = frozenset()
    standardized: bool = False
    bounded: bool = False
    scored: bool = False
    learners: frozenset[str] = frozenset()
    reseeded: bool = False
    literal: bool = False
    marked: bool = False
    seats: int = 0


class Outcome(NamedTuple):
    """One env's step. Where the episode ended, `obs` begins the next and `next_obs` is the last."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    next_obs: Any
    info: dict[str, Any]


class Order(NamedTuple):
    """What makes a pool.

    Attributes:
        factory: Returns one env of any kind.
        like: One env's `Outcome`, as zeros in the shapes and dtypes that are wanted.
        actions: All envs' actions, as zeros.
        seed: Of what the envs' constructors draw.
        alone: Each env must be able to sit out a step.
        ranges: The env's attributes to draw for each episode.
        tracked: The way in which each tracked key of `info` is gathered.
    """

    factory: Callable[[], Any]
    like: Outcome
    terms: Terms
    envs: int
    actions: Any
    seed: int = 0
    alone: bool = False
    ranges: dict[str, tuple[float, float]] | None = None
    tracked: dict[str, Any] | None = None
