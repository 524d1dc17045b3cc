"""What an algorithm's name stands for: the work in a directory, or a preset, or the defaults."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jrl.algorithms import ALGORITHMS, Algorithm
from jrl.core.frozen import given_fields, restore
from jrl.core.inputs import match_name
from jrl.envs import Env, make
from jrl.envs.env import given_keywords, recipe_of
from jrl.experiments.bookkeeping import directory as directories
from jrl.presets import find_preset, preset_keywords
from jrl.storage import records
from jrl.storage.description import Description, by_flag
from jrl.storage.migrations.records import upgraded_search, upgraded_sweep
from jrl.storage.plain import first_difference, holds_own, plain_fields, revive


class Named(NamedTuple):
    """An algorithm, and the steps that go with it if any do."""

    algo: Algorithm[Any]
    steps: Any


def named(name: str, env: Env | None, directory: Path | None = None, overrides: str = "") -> Named:
    """Return the settings that `directory` was begun with, since a preset may change meanwhile.

    Without any, they are the preset for `env` if there is one, or else the defaults.
    `overrides` is a text that names the fields which the caller goes on to set.
    """
    cls = ALGORITHMS[match_name(name, ALGORITHMS, "algorithm")]
    found = env and find_preset(name, env)
    usual = Named(found.build(), found.steps) if found else Named(cls(), None)
    stored, steps = _begun_with(directory) if directory else (None, None)
    if stored is None or stored["algo"] != cls.__name__:
        return usual
    # A user's own object is not stored, so it has to be given again.
    settings = {k: x for k, x in stored["settings"].items() if not holds_own(x)}
    today = plain_fields(usual.algo, settings)
    chosen = {*given_fields(usual.algo), *stored["given"]} - (stored["settings"].keys() - settings)
    unnamed = [field for field in today if field in chosen and field not in overrides]
    there, here = ({k: each.get(k) for k in unnamed} for each in (settings, today))
    if change := first_difference(there, here):
        warnings.warn(
            f"{directory} goes on with the settings that it was begun with, which are not those "
            f"of {name} today: {change}. For today's, choose another directory.",
            stacklevel=3,
        )
    return Named(restore(cls, {k: revive(x) for k, x in settings.items()}, stored["given"]), steps)


def has_begun(name: str, directory: Path | None) -> bool:
    """Whether `named` takes the algorithm's settings from work in `directory`."""
    stored = _begun_with(directory)[0] if directory else None
    return stored is not None and stored["algo"] == ALGORITHMS[name].__name__


def task_of(names: Iterable[str], env: Env, *places: Path | None) -> Env:
    """Return `env` with the keywords of these algorithms' presets, less those that it was given.

    Work in any of the directories `places` goes on with the keywords that it was begun on.
    """
    presets = {name: found for name in names if (found := find_preset(name, env))}
    if not presets or (recipe := recipe_of(env)) is None:
        return env
    begun = (_begun_with(place)[0] for place in places if place)
    if (stored := next((x for x in begun if x and x["env"] == recipe[0]), None)) is None:
        return make(env, **preset_keywords(presets, env))
    keys = {*stored["env_arguments"], *(k for x in presets.values() for k in x.keywords or ())}
    known, given = by_flag(stored), given_keywords(env)
    return make(env, **{k: known[f"env_{k}"] for k in keys - given if f"env_{k}" in known})


def _begun_with(directory: Path) -> tuple[Description | None, Any]:
    sweep, search = directory / directories.SETTINGS, directory / directories.SEARCH
    if directories.has_runs(directory) and records.is_whole(sweep, "points", "steps"):
        record = upgraded_sweep(records.read(sweep))
        return record["points"][0], record["steps"]
    if search.is_file() and records.is_whole(search, "points", "terms"):
        record = upgraded_search(records.read(search))
        return next(iter(record["points"].values())), record["terms"]["steps"]
    return None, None
