"""From a log's rows to whole episodes, in which no transition leads into the next."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jrl.data import cleaning
from jrl.data.log import Log, bytes_of_row, check_size
from jrl.data.table import Table
from jrl.spaces import Box, Spec
from jrl.spaces.definitions import map_spaces


class Episodes(NamedTuple):
    """A clean log. `breaks` counts the cuts where a `next_obs` was not the next row's `obs`."""

    spec: Spec
    table: Table
    returns: np.ndarray
    breaks: int


def read_episodes(log: Log, spec: Spec, time_limit: int | None) -> Episodes:
    """`spec` has None for spaces that were not declared."""
    given = _arrays(log)
    rows = len(jax.tree.leaves(given["action"])[0])
    order, changes = _order(log, given.pop("episode", None), given.pop("step", None), rows)
    if order is not None:
        given = jax.tree.map(lambda x: x[order], given)
        log.rows = order if log.rows is None else log.rows[order]
    terminated, ends = _ends(log, given, changes, time_limit)
    if spec.observation is None:
        spec = spec.replace(observation=cleaning.observation_space_of(given["obs"]))
    if spec.action is None:
        spec = spec.replace(action=cleaning.action_space_of(given["action"], given["obs"]))

    obs = cleaning.fitted(log, "obs", given["obs"], spec.observation)
    action = cleaning.fitted(log, "action", given["action"], spec.action, bounded=True)
    blank = map_spaces(lambda x: np.zeros((rows, *x.shape), np.float32), spec.reward)
    reward = cleaning.fitted(log, "reward", given.get("reward", blank), spec.reward)
    kept, breaks = np.ones(rows, bool), 0
    if (observed := len(jax.tree.leaves(obs)[0])) != rows:
        place = np.arange(rows) + np.cumsum(ends) - ends
        if observed != place[-1] + 2 or "next_obs" in given:
            raise ValueError(
                f"obs has {observed:,} rows, but action has {rows:,}. It needs as many or, with no "
                f"next_obs, one more for each of the {ends.sum():,} episodes."
            )
        obs, finals = _take(obs, place), _take(obs, place[ends] + 1)
    elif "next_obs" in given:
        later = cleaning.fitted(log, "next_obs", given["next_obs"], spec.observation)
        jumps = _jumps(obs, later) & ~ends
        ends, breaks = ends | jumps, int(jumps.sum())
        finals = _take(later, ends)
    else:
        # What followed a time limit is unknown, so that row only gives the last observation.
        kept, finals = ~ends | terminated, _take(obs, ends)
    cleaning.check_allowed(log, spec, obs, action)

    total = sum(x.reshape(rows, -1).sum(axis=1, dtype=float) for x in jax.tree.leaves(reward))
    firsts = np.flatnonzero(np.roll(ends, 1))
    returns, is_left = np.add.reduceat(total, firsts), kept[firsts]
    if not is_left.any():
        raise ValueError(
            "Each episode is one row that a time limit cuts, so there is no transition. "
            "Check the columns that mark the ends, or give next_obs."
        )
    steps = obs, action, reward, terminated, (ends | ~np.roll(kept, -1)) & ~terminated
    steps = steps if kept.all() else _take(steps, kept)
    table = Table.of(*steps, finals=_take(finals, is_left), rewarded="reward" in given)
    return Episodes(spec, table, returns[is_left], breaks)


def _arrays(log: Log) -> dict[str, Any]:
    parts = {role: x for role, x in log.parts.items() if x is not None}
    for role in (role for role in ("obs", "action") if role not in parts):
        raise ValueError(f"A data set needs {role}.")
    # Episodes may have any labels.
    given = {
        role: np.ravel(x) if role == "episode" else cleaning.as_arrays(log, role, x)
        for role, x in parts.items()
    }
    rows = len(jax.tree.leaves(given["action"])[0])
    check_size("the data set", rows, bytes_of_row(jax.tree.leaves(given)))
    for role, tree in given.items():
        for x in jax.tree.leaves(tree):
            like = len(jax.tree.leaves(tree)[0]) if role == "obs" else rows
            if len(x) != like or not len(x):
                raise ValueError(f"{role} has {len(x):,} rows, but it needs {like or 'some':}.")
    return given


def _order(log: Log, episode: Any, step: Any, rows: int) -> tuple[Any, np.ndarray | None]:
    """Return the order of the rows if it changes, and after which of them another episode is."""
    if episode is None and step is None:
        return None, None
    if step is not None:
        cleaning.fitted(log, "step", step, Box(-np.inf, np.inf, ()))
        step = step.astype(float).ravel()
    order = None
    if episode is None:
        changes = np.diff(step, append=-np.inf) < 0
    else:
        import pandas as pd

        number = pd.factorize(episode)[0]
        log.refuse("episode", episode, number < 0, "but each row needs its episode")
        if step is None:
            again = np.diff(number, prepend=0) < 0
            log.refuse("episode", episode, again, "which has ended. Sort the rows, or add a step")
        elif not np.array_equal(by_time := np.lexsort((step, number)), np.arange(rows)):
            order, number, step = by_time, number[by_time], step[by_time]
        changes = np.diff(number, append=-1) != 0
    if step is not None and not changes.all():
        gaps = np.diff(step, append=0)
        is_count = np.median(gaps[~changes]) == 1 and "next_obs" not in log.parts
        is_odd = np.roll(~changes & ((gaps == 0) | (is_count & (gaps > 1))), 1)
        back = slice(None) if order is None else np.argsort(order)
        log.refuse("step", step[back], is_odd[back], "so a step is there twice or is missing")
    return order, changes


def _ends(log: Log, given: dict[str, Any], changes: Any, limit: int | None) -> tuple[Any, Any]:
    """Return which rows are terminations, and which end an episode in any way."""
    names = [name for name in ("terminated", "truncated", "done") if name in given]
    flags = {name: cleaning.as_flags(log, name, given[name]) for name in names}
    if not flags and changes is None and limit is None:
        raise ValueError(
            "Nothing says where episodes end. Give terminated and truncated, or episode, or "
            "time_limit."
        )
    if names == ["done"] and limit is None and flags["done"].any():
        raise ValueError(
            "done does not say which ends are time limits, past which values go on. Give it as "
            "terminated if none is, as truncated if all are, or add time_limit=, the length at "
            "which episodes are cut."
        )
    never = np.zeros(len(jax.tree.leaves(given["action"])[0]), bool)
    ends = functools.reduce(np.logical_or, flags.values(), never if changes is None else changes)
    terminated = flags.get("terminated", flags.get("done", never) & ~flags.get("truncated", never))
    if limit is not None:
        index = np.arange(len(ends))
        length = index + 1 - np.maximum.accumulate(np.where(np.roll(ends, 1), index, 0))
        if ends.any():
            log.refuse("the episode's length", length, length > limit, f"past time_limit={limit}")
        ends, terminated = ends | (length % limit == 0), terminated & (length != limit)
    return terminated, np.append(ends[:-1], True)


def _jumps(obs: Any, later: Any) -> np.ndarray:
    differs = jax.tree.map(lambda x, y: (x[1:] != y[:-1]).any(tuple(range(1, x.ndim))), obs, later)
    return np.append(functools.reduce(np.logical_or, jax.tree.leaves(differs)), False)


def _take(tree: Any, rows: np.ndarray) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)
