"""What an algorithm hands back to whoever drives it."""

from typing import Any, NamedTuple

from flax import struct

from jrl.schedules import Clock
from jrl.spaces import Spec
from jrl.updates import Learner


class State(struct.PyTreeNode):
    """What an algorithm has learned. Each algorithm adds a `Learner` for each of its networks."""

    spec: Spec
    clock: Clock


class QState(State):
    """The state of an algorithm with one Q network."""

    learner: Learner


class Decision(NamedTuple):
    """The result of `act`. Every leaf has a leading batch axis.

    Attributes:
        action: What to do.
        carry: A recurrent policy's memory, for the next call. It is all zeros in a new episode.
        extras: What the update needs to know later, to be stored as `Transition.extras`.
    """

    action: Any
    carry: Any = None
    extras: Any = None


def spec_of(state: Any) -> Spec:
    """Return the spec of `state`, once it is known to be one."""
    if not isinstance(state, State):
        raise ValueError(
            f"state must come from algo.init or be run.state, not a {type(state).__name__}."
        )
    return state.spec
