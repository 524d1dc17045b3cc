"""The formats, and how their files differ."""

import re
from pathlib import Path
from typing import Any

FORMAT = 3
"""What is written today. The format in which work was begun is its edition, and stays with it."""

RELEASES = {1: "0.1", 2: "0.2"}

_FORMAT_1_ARRAYS = re.compile(r"arrays-[0-9a-f]{8}")


def edition_in(stored: dict[str, Any]) -> int:
    """Return the edition of a description, or of the manifest of any checkpoint."""
    if "edition" in stored:
        return int(stored["edition"])
    # A description may lie in a file that was written again. A sweep's checkpoint never is.
    if "settings" in stored:
        return 1 if stored.get("observes") is None else 2
    return int(stored["format"])


def has_checksum(version: int) -> bool:
    """Whether the JSON files of that format have one."""
    return version != 1


def is_older_arrays(folder: Path) -> bool:
    """Whether it holds arrays of format 1. A user's "arrays-20250101" has such a name too."""
    is_named_so = bool(_FORMAT_1_ARRAYS.fullmatch(folder.name))
    return is_named_so and any(folder.glob("ocdbt.process_*/manifest.ocdbt"))


def stray_indices(folder: Path) -> list[Path]:
    """Return where release 0.1 left Orbax's index, under a path with a square bracket."""
    return list(folder.glob("ocdbt.*"))
