"""Numbers as people type them, with commas, points, spaces and letters."""

import re
from typing import Self

# A mark that comes once before three digits sets thousands apart here, and decimals elsewhere.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_SCALED = re.compile(r"([+-]?\d+(?:\.\d{1,2})?) ?([kKM])")


class Doubtful(float):
    """A float from a file, such as 100.000, whose `text` may mean thousands in a whole number."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


def float_in_file(text: str) -> float:
    """Serve as the `parse_float` of TOML and JSON."""
    return Doubtful(text) if _EITHER.fullmatch(text) else float(text)


def plain_numeral(text: str, name: str, whole: bool) -> str:
    """Return `text` as `float` reads it, or name both readings if it has two."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _EITHER.fullmatch(text):
        if whole or "," in text:
            large, small = re.sub("[.,]", "", text), float(text.replace(",", "."))
            raise ValueError(
                f"{name} is {text}, which could be {large} or {small:g}. Write it as one of those."
            )
        return text
    if found := _GROUPED.fullmatch(text):
        return f"{found[1].replace(found[2], '')}.{found[3] or 0}"
    if found := _SCALED.fullmatch(text):
        return f"{found[1]}e{6 if found[2] == 'M' else 3}"
    if _DECIMAL_COMMA.fullmatch(text):
        if not text.lstrip("+-").startswith("0,"):
            raise ValueError(
                f"{name} is {text}, which could be {text.replace(',', '.')} or a list. It takes "
                "one number, with a point before any decimals."
            )
        return text.replace(",", ".")
    return text
