"""Settling the terms of a Python env, by playing samples of it."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jrl.hosted import trials
from jrl.hosted.layers import bounds_beneath_a_clip, is_gymnasiums, layers_of, normalizes, scorer
from jrl.hosted.pool import unit_of
from jrl.hosted.terms import LIFE_LOST, SCORE, Outcome, Terms
from jrl.hosted.units import Unit
from jrl.hosted.values import blank, is_number, stacked
from jrl.hosted.views import UnforeseenMaskError

# The steps for which a team's late agents are awaited.
_LATEST_ARRIVAL = 1_000
_NARROW = {"b": np.bool_, "i": np.int32, "u": np.int32, "f": np.float32}


class Findings(NamedTuple):
    """What an env is like under its terms.

    Attributes:
        like: One step's outcome, as zeros.
        spaces: Those of its observations and its actions.
        numbers: Its attributes that `wrappers.randomize` may draw.
        arrays: Zeros like the arrays in its first step's `info`.
    """

    like: Outcome
    spaces: tuple[Any, Any]
    groups: dict[str, int] | None
    numbers: list[str]
    terms: Terms
    arrays: dict[str, Any]


def inspected(factory: Callable[[], Any], sample: Any, literal: bool = False) -> Findings:
    """Return the findings for `factory`, given a `sample` that it made. That is then closed."""
    terms = Terms(literal=literal)
    while True:
        try:
            return _findings(factory, sample, terms)
        except UnforeseenMaskError as error:
            sample, terms = factory(), terms._replace(masked=terms.masked | {error.group})


def _findings(factory: Callable[[], Any], sample: Any, terms: Terms) -> Findings:
    # The wrappers of the sample, and of one member if it is a vector env made of single ones.
    stacks = {factory: layers_of(sample)}
    if makers := getattr(stacks[factory][-1], "env_fns", None):
        # `make_vec` hands over a generator, which is spent.
        member = makers[0] if isinstance(makers, Sequence) else partial(_first_member, factory)
        with contextlib.closing(member()) as env:
            stacks[member] = layers_of(env)
    whole = [] if terms.literal else [layer for stack in stacks.values() for layer in stack]
    normalizers, bounds = [*filter(normalizes, whole)], bounds_beneath_a_clip(whole)
    terms = terms._replace(standardized=bool(normalizers), bounded=bounds is not None)
    with contextlib.closing(unit_of(sample, terms)) as unit:
        spaces = unit.observation_space, bounds or unit.action_space
        like, arrays = _first_step(unit, terms)
        terms = terms._replace(size=unit.size, scored=unit.scored, seats=unit.seats)
        found = Findings(like, spaces, unit.groups, sorted(unit.settings()), terms, arrays)
    if terms.literal or isinstance(sample, Unit):
        return found
    if not all(map(is_gymnasiums, whole)):
        terms = terms._replace(reseeded=trials.forgets_its_seed([*stacks][-1], terms))
    if terms.seats:
        return found._replace(terms=terms)
    for normalizer in normalizers[:1]:
        trials.check_after_the_normalizer(factory, terms, normalizer)
    for each, stack in stacks.items():
        if not all(map(is_gymnasiums, stack[:-1])):
            terms = terms._replace(learners=terms.learners | trials.learners(each, terms))
    scored = any(scorer(stack, terms) is not None for stack in stacks.values())
    return found._replace(terms=terms._replace(scored=scored))


def _first_member(factory: Callable[[], Any]) -> Any:
    first, *others = factory().unwrapped.envs
    for env in others:
        env.close()
    return first


def _first_step(unit: Unit, terms: Terms) -> tuple[Outcome, dict[str, Any]]:
    """Return it as zeros, with the arrays of its `info` apart.

    A team plays on until each group has shown whether it reports masks.
    """
    obs, chance = unit.reset(0)[0], np.random.default_rng(0)
    first = step = trials.step(unit, obs, None)
    absent = {x for x in unit.groups or () if unit.views[x].wants_mask and not terms.literal}
    for _ in range(_LATEST_ARRIVAL):
        if not (
            absent := {x for x in absent if not (obs["alive"][x] | step.obs["alive"][x]).any()}
        ):
            break
        step = trials.step(unit, step.obs, chance)
    # Agents that are later still are taken to report masks if the others do.
    for group in absent if terms.masked else ():
        raise UnforeseenMaskError(group)
    seen, flag, zero = blank(unit.observation_space), np.zeros((), bool), np.zeros((), np.float32)
    reward: Any = stacked([zero] * unit.seats) if unit.seats else zero
    if sizes := unit.groups:
        seen["agents"] = {g: stacked([seen["agents"][g]] * n) for g, n in sizes.items()}
        seen["alive"] = {g: stacked([flag] * n) for g, n in sizes.items()}
        reward = {g: stacked([zero] * n) for g, n in sizes.items()}
    numbers = (name for name, x in first.info.items() if is_number(x) and isinstance(name, str))
    info = {name: zero for name in numbers if name not in (SCORE, LIFE_LOST)}
    arrays: dict[str, np.ndarray] = {
        name: np.zeros(x.shape, _NARROW[x.dtype.kind])
        for name, x in first.info.items()
        if isinstance(x, np.ndarray) and x.dtype.kind in _NARROW and name not in info
    }
    return Outcome(seen, reward, flag, flag, seen, info), arrays
