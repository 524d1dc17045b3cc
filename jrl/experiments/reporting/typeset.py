"""Tables as LaTeX, Markdown and plain text, in which labels stay text."""

import math
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from jrl.experiments.reporting.words import decimals

_LATEX = {"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum"}
_LATEX |= {"<": "textless", ">": "textgreater", "|": "textbar"}
# pdfLaTeX has these as symbols only.
_GREEK = {
    unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): name
    for name in (
        "alpha",
        "beta",
        "gamma",
        "delta",
        "epsilon",
        "eta",
        "theta",
        "kappa",
        "lambda",
        "mu",
        "pi",
        "rho",
        "sigma",
        "tau",
        "phi",
        "omega",
    )
}


class Estimate(NamedTuple):
    """A number and its interval."""

    value: float
    low: float
    high: float
    bold: bool = False


class Table(NamedTuple):
    """Blocks of rows, with a rule between them. The first `labels` columns are set to the left."""

    header: list[str]
    blocks: list[list[list[str | Estimate]]]
    labels: int = 1

    @property
    def _blocks(self) -> list[list[list[str | Estimate]]]:
        return [[[*self.header]], *self.blocks]

    def as_latex(self) -> str:
        """Return a `tabular` for the package booktabs."""

        def line(row: list[str | Estimate]) -> str:
            cells = _cells(row, _latex, lambda x: rf"\textbf{{{x}}}", "$-$")
            return " & ".join(cells) + r" \\"

        blocks = ["\n".join(map(line, rows)) for rows in self._blocks if rows]
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        body = "\n\\midrule\n".join(blocks)
        return (
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\n\\bottomrule\n\\end{{tabular}}\n"
        )

    def as_markdown(self) -> str:
        rows = [row for block in self._blocks for row in block]
        header, *lines = (_cells(row, _markdown, lambda x: f"**{x}**", "-") for row in rows)
        rule = [":--"] * self.labels + ["--:"] * (len(header) - self.labels)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *lines))

    def as_text(self) -> str:
        rows = [row for block in self._blocks for row in block]
        lines = [_cells(row, str, str, "-") for row in rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = "<" * self.labels + ">" * (len(widths) - self.labels)
        line = "   ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
        return "\n".join(line.format(*cells) for cells in lines)


def _cells(
    row: list[str | Estimate], escape: Callable[[str], str], bold: Callable[[str], str], minus: str
) -> list[str]:
    sizes = [abs(x.value) for x in row if isinstance(x, Estimate) and math.isfinite(x.value)]
    places = decimals(max(sizes, default=0))

    def number(x: float) -> str:
        return f"{x:z,.{places}f}".replace("-", minus)

    def cell(x: str | Estimate) -> str:
        if isinstance(x, str):
            return escape(" ".join(x.split()))
        value = bold(number(x.value)) if x.bold else number(x.value)
        return value if math.isnan(x.low) else f"{value} [{number(x.low)}, {number(x.high)}]"

    return list(map(cell, row))


def _latex(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        letter = match[0]
        if letter in _GREEK:
            return f"$\\{_GREEK[letter]}$"
        if letter in _LATEX:
            return f"\\{_LATEX[letter]}{{}}"
        # After a line break, a bracket or a star would be read as its option.
        return f"\\{letter}" if letter in "&%$#_{}" else f"{{{letter}}}"

    return re.sub(r"[\\~^<>|&%$#_{}\[*]|-(?=-)|" + "|".join(_GREEK), escaped, text)


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text)
