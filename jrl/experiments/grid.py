"""The settings that a sweep varies, and their labels."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jrl.algorithms import Algorithm
from jrl.algorithms.base import encoders_of
from jrl.envs import Env, make
from jrl.envs.registry import keywords
from jrl.inputs import as_float, match_name
from jrl.masks import without_mask
from jrl.networks import ModelConfig
from jrl.networks.defaults import default_encoder
from jrl.settings import field_types
from jrl.static import digest, name_of

MAX_RUNS = 1_000_000
ENV = "env_"

Labels = dict[str, list[Any]]
"""Each axis's labels, which are all numbers, all flags or all text."""


class Point(NamedTuple):
    """One combination of a grid's values."""

    algo: Algorithm[Any]
    env: Env
    labels: dict[str, Any]


def expand(algo: Algorithm[Any], env: Env, grid: Any, seeds: int) -> tuple[Labels, list[Point]]:
    """Return the axes' labels, and the points in the order of `combinations`."""
    if not isinstance(grid, Mapping):
        raise ValueError(f'grid must be like {{"learning_rate": [3e-4, 1e-3]}}, not {grid!r}.')
    known = list(settings_of(algo, env)) if grid else []
    axes = {match_name(name, known, "grid axis"): _values(name, grid[name]) for name in grid}
    if len(axes) < len(grid):
        raise ValueError(f"grid names an axis twice: {list(grid)}.")
    if (runs := seeds * math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise ValueError(f"The grid asks for {runs:,} runs, but the limit is {MAX_RUNS:,}.")
    first = {name: values[0][1] for name, values in axes.items()}
    labels = {}
    for name, values in axes.items():
        # A label comes from the cleaned value, so that "2e4" and 20000 get the same one.
        cleaned = (settings_of(*with_changes(algo, env, first | {name: x})) for _, x in values)
        labels[name] = _labels(name, values, [each[name] for each in cleaned])
    value_of = {
        name: dict(zip(labels[name], (x for _, x in axes[name]), strict=True)) for name in axes
    }
    points = [
        Point(*with_changes(algo, env, {name: value_of[name][at[name]] for name in at}), at)
        for at in combinations(labels)
    ]
    return labels, points


def combinations(labels: Labels) -> list[dict[str, Any]]:
    """Return each point's labels. The order in which the axes were named does not matter."""
    names = sorted(labels)
    rows = itertools.product(*(labels[name] for name in names))
    return [{name: row[names.index(name)] for name in labels} for row in rows]


def settings_of(algo: Algorithm[Any], env: Env) -> dict[str, Any]:
    """Return all that can be changed by name: `gamma`, `encoder.hidden_dim`, `env_gravity`."""
    found = {name: getattr(algo, name) for name in field_types(type(algo))}
    for name, config in configs_of(algo, env).items():
        found |= {f"{name}.{field}": getattr(config, field) for field in field_types(type(config))}
    return found | {ENV + name: value for name, value in keywords(env).items()}


def with_changes(
    algo: Algorithm[Any], env: Env, changes: dict[str, Any]
) -> tuple[Algorithm[Any], Env]:
    """Apply changes that are named as in `settings_of`."""
    own = {name: x for name, x in changes.items() if name in field_types(type(algo))}
    of_env = {name: x for name, x in changes.items() if name.startswith(ENV) and name not in own}
    env = make(env, **{name.removeprefix(ENV): value for name, value in of_env.items()})
    algo = algo.replace(**own)
    for name, config in configs_of(algo, env).items():
        inner = {
            key.partition(".")[2]: x for key, x in changes.items() if key.startswith(f"{name}.")
        }
        algo = algo.replace(**{name: config.replace(**inner)}) if inner else algo
    return algo, env


def find_label(name: str, labels: list[Any], value: Any) -> Any:
    """Return the one of an axis's `labels` that `value` stands for."""
    if not isinstance(labels[0], str | bool):
        number = as_float(value, name)
        nearest = min(labels, key=lambda label: abs(label - number))
        # A number may have been through float32 on its way here.
        matches = [nearest] if math.isclose(nearest, number, rel_tol=1e-6) else []
    else:
        spellings = _text(value), f"{_text(value)} {digest(value)[:4]}"
        matches = [label for label in labels if label in spellings]
        matches += [label for label in labels if str(label).lower() == _text(value).lower()]
    if not matches:
        raise ValueError(f"{name} must be one of {labels}, not {value!r}.")
    return matches[0]


def configs_of(algo: Algorithm[Any], env: Env) -> dict[str, ModelConfig]:
    """Return the encoders that are configs, with the default in place of one that is left out."""
    mlp, spec = algo.default_mlp, env.spec
    default = mlp if spec.team else default_encoder(without_mask(spec.observation), mlp)
    encoders = {name: encoder or default for name, encoder in encoders_of(algo).items()}
    return {name: each for name, each in encoders.items() if isinstance(each, ModelConfig)}


def _values(name: str, values: Any) -> list[tuple[str | None, Any]]:
    """Return `(label, value)` pairs, with None where the user gave no label."""
    if isinstance(values, str) or not np.iterable(values):
        raise ValueError(f"The grid axis {name} must be a list of values, not {values!r}.")
    if isinstance(values, range) and len(values) > MAX_RUNS:
        raise ValueError(
            f"The grid axis {name} has {len(values):,} values, but the limit is {MAX_RUNS:,}."
        )
    pairs: list[tuple[str | None, Any]] = [(None, value) for value in values]
    if isinstance(values, Mapping):
        pairs = [(str(label), value) for label, value in values.items()]
    if not pairs:
        raise ValueError(f"The grid axis {name} is empty. Give it values, or leave it out.")
    return pairs


def _labels(name: str, values: list[tuple[str | None, Any]], cleaned: list[Any]) -> list[Any]:
    cleaned = [x.item() if getattr(x, "ndim", None) == 0 else x for x in cleaned]
    if values[0][0] is not None:
        labels = [label for label, _ in values]
    elif {type(x) for x in cleaned} in ({int}, {float}, {int, float}, {bool}):
        labels = cleaned
    else:
        texts = [_text(x) for x in cleaned]
        pairs = zip(texts, cleaned, strict=True)
        labels = [
            text if texts.count(text) == 1 else f"{text} {digest(x)[:4]}" for text, x in pairs
        ]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The grid axis {name} holds a value more than once: {labels}.")
    return labels


def _text(value: Any) -> str:
    """Return a label that is the same in every process, so one with no address in it."""
    text = str(_as_tuples(value) if _is_sequence(value) else value)
    too_long = hasattr(value, "ndim") and len(text) > 80
    return name_of(value) if " at 0x" in text or "\n" in text or too_long else text


def _as_tuples(value: Any) -> Any:
    """Spell equal numbers alike, whether they come in lists, tuples or arrays of any dtype."""
    if _is_sequence(value):
        return tuple(map(_as_tuples, value.tolist() if hasattr(value, "tolist") else value))
    if isinstance(value, float | np.number):
        return int(value) if float(value).is_integer() else float(f"{value:g}")
    return value


def _is_sequence(value: Any) -> bool:
    return type(value) in (list, tuple) or getattr(value, "ndim", 0) > 0
