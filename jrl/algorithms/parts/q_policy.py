"""Acting on a Q network's values, which it lists from the first action on."""

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jrl.distributions import epsilon_greedy
from jrl.masks import action_mask, masked_argmax
from jrl.schedules import Clock, linear
from jrl.spaces import Box, Discrete, Spec
from jrl.spaces.choices import from_index, to_index
from jrl.spaces.definitions import is_whole, one_agent, show
from jrl.transition import Transition


def choose(key: Array, q: Array, obs: Any, epsilon: ArrayLike | None, space: Discrete) -> Array:
    """Return the best allowed action `[batch]`, or with the chance `epsilon` any allowed one."""
    mask = action_mask(obs)
    index = masked_argmax(q, mask) if epsilon is None else epsilon_greedy(key, q, epsilon, mask)
    return from_index(space, index)


def epsilon_at(algo: Any, clock: Clock) -> Array:
    """Return the chance of a random action, by the algorithm's three `exploration_` fields."""
    ends = algo.exploration_initial_eps, algo.exploration_final_eps
    return linear(*ends, algo.exploration_fraction * clock.length, clock.now)


def indexed(batch: Transition, space: Discrete) -> Transition:
    """Return `batch` with its actions counted from 0."""
    return batch.replace(action=to_index(space, batch.action))


def check_discrete(name: str, spec: Spec) -> None:
    """Refuse actions that a Q network cannot list."""
    spaces = [one_agent(spec.action[g]) for g in spec.groups] or [spec.action]
    for space in (space for space in spaces if not isinstance(space, Discrete)):
        continuous = isinstance(space, Box) and not is_whole(space)
        containers: dict[type, str] = {dict: "Dict ", tuple: "Tuple "}
        kind = "continuous " if continuous else containers.get(type(space), "")
        others = "MAPPO or MADDPG" if spec.team else "TD3, SAC or PPO"
        raise ValueError(
            f"{name} needs discrete actions, but {spec.name} has the "
            f"{kind}{show(space)}, and not one Discrete. Use {others}."
        )
