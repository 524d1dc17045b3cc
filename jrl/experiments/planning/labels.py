"""The labels of a grid's values, and finding a value's label again."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jrl.core.frozen import Settings
from jrl.core.identity import digest, name_of
from jrl.core.inputs import as_float

Labels = dict[str, list[Any]]
"""Each axis's labels, which are all numbers, all flags or all text."""


def labels_for(name: str, cleaned: list[Any]) -> list[Any]:
    """Return an axis's labels from its clean values, so that "2e4" and 20000 get the same one."""
    return distinct(name, label_each(cleaned))


def label_each(cleaned: list[Any]) -> list[Any]:
    """Return labels that are equal only where the values are."""
    labels = [x.item() if getattr(x, "ndim", None) == 0 else x for x in cleaned]
    if {type(x) for x in labels} in ({int}, {float}, {int, float}, {bool}):
        return labels
    pairs = [(_text(x), digest(x)[:4]) for x in labels]
    counts = Counter(text for text, _ in set(pairs))
    return [text if counts[text] == 1 else f"{text} {mark}" for text, mark in pairs]


def short_label(value: Any) -> Any:
    """Return a number or a flag as it is, a config by its class, and anything else as text."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, int | float):
        return value
    if _is_named(value) or "\n" in str(value) or " at 0x" in str(value):
        return name_of(value) if _is_named(value) else f"{name_of(value)} {digest(value)[:4]}"
    return _text(value)


def distinct(name: str, labels: list[Any]) -> list[Any]:
    """Return `labels`, once none is known to come twice."""
    for label in (label for label, count in Counter(labels).items() if count > 1):
        raise ValueError(f"The grid axis {name} holds {label!r} more than once.")
    return labels


def spell(labels: Sequence[Any]) -> dict[Any, str]:
    """Return a text for each of an axis's labels, with enough digits to tell them apart."""
    if not all(isinstance(label, int | float) for label in labels):
        return {label: str(label) for label in labels}

    def text(label: float, digits: int) -> str:
        short = f"{label:.{digits}g}"
        # A number that someone typed is shown whole. One that was computed is rounded.
        return short if len(repr(label)) > 12 or float(short) == label else repr(label)

    for digits in range(6, 18):
        texts = {x: text(x, digits) if isinstance(x, float) else str(x) for x in labels}
        if len(set(texts.values())) == len(texts):
            break
    return texts


def caption(labels: Mapping[Any, Any], texts: Mapping[Any, Any], separator: str = ", ") -> str:
    """Return `name=label, ...`, with the `texts` that `spell` gave for each axis."""
    named = (f"{name}={texts.get(name, {}).get(x, x)}" for name, x in labels.items())
    return separator.join(named)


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
        if isinstance(value, str):
            matches += [x for x in labels if _items(x) == _items(value) and str(x).startswith("(")]
    if not matches:
        raise ValueError(f"{name} must be one of {labels}, not {value!r}.")
    return matches[0]


def _is_named(value: Any) -> bool:
    return isinstance(value, Settings) or hasattr(value, "__name__")


def _items(label: Any) -> list[str]:
    """Return the items of a list as it is typed: `64,64`, `[64, 64]` or `(64, 64)`."""
    return re.findall(r"[^\s,()\[\]]+", str(label))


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
