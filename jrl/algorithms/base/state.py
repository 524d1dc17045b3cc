"""What an algorithm hands to whoever drives or extends it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flax import struct
from jax import Array

from jrl.schedules import Clock
from jrl.spaces import Spec
from jrl.transition import Transition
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


class Lesson(NamedTuple):
    """What one gradient step works on, as `adjust_target` and `extra_loss` get it.

    Attributes:
        key: For any randomness of the hook's own.
        state: The state before the step.
        batch: Single steps `[batch]`, with n-step windows folded. An actor-critic's actions are
            `{group: [batch, agents, width]}`, one-hot or in -1..1, and one agent is the group
            `"agent"`.
        discount: `[batch]`, on what follows each step, and 0 after a termination.
        apply: The network: `apply(params, batch.obs)`, or a critic's `apply(params, obs, action)`.
        next_apply: The same, for `batch.next_obs`.
    """

    key: Array
    state: Any
    batch: Transition
    discount: Array
    apply: Callable[..., Any]
    next_apply: Callable[..., Any]


def spec_of(state: Any) -> Spec:
    """Return the spec of `state`, once it is known to be one."""
    if not isinstance(state, State):
        raise ValueError(
            f"state must come from algo.init or be run.state, not a {type(state).__name__}."
        )
    return state.spec
