"""Sorting named agents into groups."""

import re
from collections.abc import Callable, Iterable
from typing import Any


def groups_of(agents: Iterable[Any], kind: Callable[[Any], Any]) -> dict[str, list[Any]]:
    """Return the members of each group: agents of one `kind` whose names differ by a number."""
    members: dict[str, list[Any]] = {}
    kinds: dict[str, Any] = {}
    for agent in agents:
        stem, own = re.sub(r"_?\d+$", "", str(agent)) or "agent", kind(agent)
        group = stem if kinds.setdefault(stem, own) == own else str(agent)
        members.setdefault(group, []).append(agent)
    return members
