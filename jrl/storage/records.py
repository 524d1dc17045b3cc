"""JSON files that carry their format's version and a checksum of their content."""

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

from jrl.core.files import replacing
from jrl.storage.migrations.formats import FORMAT, has_checksum


class DamagedError(ValueError):
    """A file is missing, or is not as it was written."""


def write(path: Path, content: dict[str, Any]) -> None:
    """Replace the file at `path` in one step, unless it says just this already."""
    content = json.loads(json.dumps(content | {"format": FORMAT}))
    text = json.dumps(content | {"checksum": _checksum(content)}, indent=1).encode()
    if not path.is_file() or path.read_bytes() != text:
        with replacing(path) as draft:
            draft.write_bytes(text)


def is_writable(folder: Path) -> bool:
    """Whether a file can be made in `folder`, which its mode alone does not tell."""
    try:
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def read(path: Path) -> dict[str, Any]:
    """Undo `write`, unless the file is damaged or from a later jrl."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path} is damaged or missing: {error!r}.") from None
    checksum = content.pop("checksum", None)
    matches = checksum == _checksum(content)
    if version > FORMAT:
        later = f"has format version {version}, but this jrl reads version 1 to {FORMAT}"
        if matches:
            raise ValueError(f"{path} {later}. Upgrade jrl.")
        raise DamagedError(f"{path} is damaged: it {later}, and differs from its checksum.")
    if not matches and (checksum is not None or has_checksum(version)):
        raise DamagedError(f"{path} is damaged: its content differs from its checksum.")
    return content


def is_foreign(path: Path, *keys: str) -> bool:
    """Whether `path` is plainly not a record with those keys: a folder, or other JSON."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    except IsADirectoryError:
        return True
    return not (isinstance(content, dict) and {"format", *keys} <= content.keys())


def is_whole(path: Path, *keys: str) -> bool:
    """Whether `path` is an undamaged record with those keys."""
    try:
        return not is_foreign(path, *keys) and bool(read(path))
    except DamagedError:
        return False


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())
