"""What the sources that jrl makes of Python envs, and of JaxMARL's and Playground's, share."""

import copy
from typing import Any, Self


class Foreign:
    """A source that may read more into an env than it presents: its wrappers' jobs, or its game.

    Attributes:
        literal: It does not, where it could, since some weights were trained that way.
    """

    literal = False
    # Attributes that came after digests were first stored, and so are no part of one.
    _later: tuple[str, ...] = ("literal",)

    def literally(self) -> "Foreign":
        """Return a source that takes the env as it presents itself, or this one if it does."""
        return self

    def declaring(self, cooperative: bool) -> Self:
        """Return the source of the same team, with that word on whether it shares a goal."""
        source: Any = copy.copy(self)
        source.cooperative = cooperative
        return source

    def _jrl_identity(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name not in self._later}
