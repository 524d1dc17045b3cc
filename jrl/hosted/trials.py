"""Short plays of a Python env that show what its code does not declare."""

import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jrl.hosted.chance import Chance
from jrl.hosted.layers import Tap, layers_of, marks
from jrl.hosted.pool import unit_of
from jrl.hosted.terms import Outcome, Terms
from jrl.hosted.units import Unit
from jrl.hosted.values import leaves, row_of, stacked
from jrl.hosted.views import allowed_action

Factory = Callable[[], Any]

# Seeds and steps. The play between the two equal ones is shorter, since the same observations
# twice have the same moments as once.
_PLAYS = (0, 16), (1, 5), (0, 16)


def step(unit: Unit, obs: Any, chance: np.random.Generator | None) -> Outcome:
    """Return the first env's outcome of an allowed action."""

    def of_group(group: str, size: int) -> Any:
        space, views = unit.action_space[group], obs["agents"][group]
        return stacked([allowed_action(space, row_of(views, i), chance) for i in range(size)])

    if unit.groups:
        action = {group: of_group(group, size) for group, size in unit.groups.items()}
    else:
        action = allowed_action(unit.action_space, obs, chance)
    unit.send([action] * unit.size)
    return unit.receive()[0]


def forgets_its_seed(factory: Factory, terms: Terms) -> bool:
    """Whether the episode after a seeded one varies, as after `default_rng(seed)` in `reset`."""
    with contextlib.closing(unit_of(factory(), terms)) as unit:
        (first, second), (first_again, second_again) = (
            [_bytes(unit.reset(seed)[0]) + unit.chance.state() for seed in (0, None)]
            for _ in range(2)
        )
    return first == first_again and second != second_again


def check_after_the_normalizer(factory: Factory, terms: Terms, normalizer: Any) -> None:
    """Refuse wrappers that compute with normalised observations, as they would get raw ones."""
    with contextlib.closing(unit_of(factory(), terms._replace(marked=True), alone=True)) as unit:
        shown = np.hstack([np.ravel(x) for x in leaves(_play(unit, 0, 1).next_obs)])
    if not np.isin(marks(normalizer.obs_rms.mean.shape), shown).all():
        raise ValueError(
            "A wrapper changes the observations after NormalizeObservation. jrl normalises them "
            "itself, so that the statistics are saved with the policy, and can then only stack, "
            "reshape or clip them. Apply NormalizeObservation after that wrapper."
        )


def learners(factory: Factory, terms: Terms) -> set[str]:
    """Return the wrappers whose rewards depend on earlier episodes. Refuse such observations."""
    first, _, again = _listen(factory, terms, _PLAYS)
    found = set()
    for place, (name, observations, rewards) in enumerate(first[:-1]):
        inner, later_inner, later = first[place + 1], again[place + 1], again[place]
        if inner.observations != later_inner.observations:
            continue
        # A wrapper that only draws at random differs in a fresh copy too.
        varies = observations[-1:] != later.observations[-1:]
        if varies and _listen(factory, terms, _PLAYS[:1])[0][place] == first[place]:
            raise ValueError(
                f"The observations of the wrapper {name} depend on earlier episodes. What it "
                "learns would be missing from evaluations and from the saved policy. Leave it out "
                "and set normalize_observations=True, or give it fixed statistics."
            )
        if inner.rewards == later_inner.rewards and rewards != later.rewards:
            found.add(name)
    return found


class _Heard(NamedTuple):
    """What one layer gave in one play."""

    name: str
    observations: list[bytes]
    rewards: list[bytes]


def _listen(factory: Factory, terms: Terms, plays: Any) -> list[list[_Heard]]:
    """Return what each layer of one env gives in each of the plays."""
    with Chance(0):
        layers = layers_of(factory())
    heard: list[list[_Heard]] = []

    def note(place: int, result: Any) -> None:
        heard[-1][place].observations.append(_bytes(result[0]))
        heard[-1][place].rewards.append(_bytes(result[1]))

    with contextlib.closing(unit_of(layers[0], terms, alone=True)) as unit:
        for place, layer in enumerate(layers):
            Tap(layer, functools.partial(note, place))
        for seed, steps in plays:
            heard.append([_Heard(type(layer).__name__, [], []) for layer in layers])
            _play(unit, seed, steps)
    return heard


def _play(unit: Unit, seed: int, steps: int) -> Outcome:
    """Play `steps` at random, and return the last."""
    chance = np.random.default_rng(seed)
    last = step(unit, unit.reset(seed)[0], chance)
    for _ in range(steps - 1):
        last = step(unit, last.obs, chance)
    return last


def _bytes(value: Any) -> bytes:
    return b"".join(map(pickle.dumps, leaves(value)))
