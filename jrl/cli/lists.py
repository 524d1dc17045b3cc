"""Lists and assignments as people type them in a shell."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from jrl.core.numerals import float_in_file

_DIGITS_AND_COMMAS = re.compile(r"(?<![\w.])(?<![eE][+-])\d+(,\d+)+(?![\w.])")


def split_list(words: Iterable[str]) -> tuple[str, ...]:
    """Read the items of `64 64`, `64,64` or `[64, 64]`."""
    return tuple(_unambiguous(" ".join(words)).strip("[]()").replace(",", " ").split())


def count_or_list(words: Iterable[str]) -> str | tuple[str, ...]:
    """Read seeds: `3` is a count, and `3,4` or `[3]` a list."""
    text = " ".join(words)
    return split_list([text]) if set(text) & set(" ,[(") else text


def assignments(words: Iterable[str]) -> dict[str, str]:
    """Read words such as `learning-rate=1e-3`. A value that ends in a comma goes on."""
    found: dict[str, str] = {}
    for word in words:
        last = next(reversed(found), "")
        if last and found[last].endswith((",", ":")) and not re.match(r"[\w.-]+=", word):
            found[last] += f" {word}"
            continue
        name, equals, value = word.partition("=")
        name = name.replace("-", "_")
        if not equals or name in found:
            raise ValueError(f"{word!r} must be NAME=VALUE, and each name may come only once.")
        found[name] = value
    return found


def axis_values(name: str, text: str, takes_lists: bool) -> list[Any]:
    """Read `0.9,0.99`, `[0.9,0.99]` or `[64,64],[128,128]` as the values of a grid axis."""
    items = _split_outside_brackets(_unambiguous(text))
    if len(items) == 1 and items[0].startswith(("[", "(")) and items[0].endswith(("]", ")")):
        inner = _split_outside_brackets(items[0][1:-1])
        if not takes_lists or all(item.startswith(("[", "(")) for item in inner):
            items = inner or items
    return [_nested(name, item) if item.startswith(("[", "(", "{")) else item for item in items]


def _nested(name: str, text: str) -> Any:
    if text.startswith("("):
        text = re.sub(r",\s*\]", "]", text.replace("(", "[").replace(")", "]"))
    try:
        return json.loads(text, parse_float=float_in_file)
    except json.JSONDecodeError as error:
        raise ValueError(f"The value {text} of {name} is not JSON: {error}.") from None


def _split_outside_brackets(text: str) -> list[str]:
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "[({") - (letter in "])}")
        if letter == "," and not depth:
            items.append("")
        else:
            items[-1] += letter
    if depth:
        raise ValueError(f"The brackets in {text} do not pair up.")
    return [item.strip() for item in items if item.strip()]


def _unambiguous(text: str) -> str:
    for found in _DIGITS_AND_COMMAS.finditer(text):
        is_bracketed = any(text.count(a, 0, found.start()) for a in "[(")
        for first, second in itertools.pairwise(found[0].split(",")):
            if len(first) > 1 and first.startswith("0"):
                break  # Padded numbers, since no one number begins so.
            # Otherwise a list has no reason to write a number with a leading zero.
            has_zero = len(second) > 1 and second.startswith("0")
            if has_zero or (not is_bracketed and _like_thousands(first, second)):
                mark = "" if len(second) == 3 and first != "0" else "."
                raise ValueError(
                    f"{first},{second} could be one number or a list. Write {first}{mark}{second} "
                    f"for the number, or [{first},{int(second)}] for the two values."
                )
    return text


def _like_thousands(first: str, second: str) -> bool:
    """Whether the pair is like 1,500 or 8,192. Lists such as 50,100 and 8,128 are not."""
    if len(first) > 3 or len(second) != 3 or first == "0":
        return False
    left, right, joined = int(first), int(second), int(first + second)
    are_sizes = left.bit_count() == right.bit_count() == 1
    return joined.bit_count() == 1 or (right > 10 * left and not are_sizes)
