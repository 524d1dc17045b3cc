"""One thing that is wrong with a run."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A fault, why it is suspected, and what to try.

    Attributes:
        name: Such as `"unscaled_observations"`.
        runs: Those of a sweep that show it, such as `"seed=3"`. The evidence is the first one's.
    """

    name: str
    summary: str
    evidence: str
    advice: str
    runs: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.summary} {self.evidence} Try: {self.advice}"
