"""A folder of named arrays with a manifest, which is either whole or known to be damaged.

Only files that jrl or Orbax named are ever read or removed.
"""

import contextlib
import math
import re
import time
import uuid
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jrl.storage import records
from jrl.storage.migrations.formats import is_older_arrays
from jrl.storage.records import DamagedError

MANIFEST = "manifest.json"

_ABANDONED_SECONDS = 3600

_ARRAYS = re.compile(r"arrays-[0-9a-f]{32}")
_ORBAX_FILE = re.compile(r"(_METADATA|manifest\.ocdbt|[0-9a-f]{32})(\.__lock)?")
_ORBAX_FOLDER = re.compile(r"d|ocdbt\.process_\d+")
_DRAFT = re.compile(r"\.manifest\.json\.[0-9a-f]{32}|\.draft-[0-9a-f]{32}\.json")
# What file managers leave behind.
_LITTER = re.compile(r"\..*|thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)


def write(folder: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Create or replace the archive in `folder`. The old one stays until the new one has loaded."""
    from jrl.storage import orbax_files

    new = folder / f"arrays-{uuid.uuid4().hex}"
    try:
        new.mkdir(parents=True)
        orbax_files.write(new, arrays)
        _check_equal(orbax_files.read(new), arrays)
        files = sorted(
            path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()
        )
        checksums = {name: _checksum(new / name) for name in files}
        old = _present_arrays(folder)
        records.write(folder / MANIFEST, manifest | {"arrays": new.name, "checksums": checksums})
    except (OSError, ValueError) as error:
        _remove_arrays(new)
        # TensorStore reports a full disk as a ValueError, with pages of context in brackets.
        raise OSError(
            f"Could not write {folder}: {str(error).partition(' [tensorstore')[0]}"
        ) from error
    if old is not None:
        _remove_arrays(old)
    # Any others are from a save that was killed, or from one that another host has under way.
    _tidy(folder, before=time.time() - _ABANDONED_SECONDS)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest, once every file is known to be as it was written."""
    manifest = records.read(folder / MANIFEST)
    arrays, checksums = _arrays(folder, manifest), manifest.get("checksums")
    if not isinstance(checksums, dict):
        raise DamagedError(f"{folder} is damaged: its manifest lists no files.")
    for name, checksum in checksums.items():
        if not (arrays / name).is_file() or _checksum(arrays / name) != checksum:
            raise DamagedError(f"{folder} is damaged: {name} is missing or has changed.")
    return manifest


def read_arrays(folder: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the arrays by name."""
    from jrl.storage import orbax_files

    return orbax_files.read(_arrays(folder, manifest))


def can_replace(folder: Path, *keys: str) -> bool:
    """Whether `folder` is new, is empty, or holds an archive whose manifest has those keys."""
    if not folder.is_dir():
        return not folder.exists()
    if records.is_foreign(folder / MANIFEST, "arrays", "checksums", *keys):
        return False
    entries = list(folder.iterdir())
    return (
        records.is_whole(folder / MANIFEST)
        or any(map(_is_arrays, entries))
        or all(_LITTER.fullmatch(x.name) for x in entries)
    )


def remove(folder: Path) -> None:
    """Remove the archive in `folder`, and the folder too if that leaves it empty."""
    with contextlib.suppress(OSError):
        (folder / MANIFEST).unlink(missing_ok=True)
        _tidy(folder, before=math.inf)
        folder.rmdir()


def _present_arrays(folder: Path) -> Path | None:
    try:
        arrays = _arrays(folder, records.read(folder / MANIFEST))
    except DamagedError:
        return None
    return arrays if _is_arrays(arrays) else None


def _tidy(folder: Path, before: float) -> None:
    """Remove the drafts and the unused arrays that were last changed `before` that time."""
    for path in set(folder.iterdir()) - {_present_arrays(folder)}:
        with contextlib.suppress(FileNotFoundError):
            if _DRAFT.fullmatch(path.name) and path.stat().st_mtime < before:
                path.unlink()
            elif _is_arrays(path) and path.stat().st_mtime < before:
                _remove_arrays(path)


def _is_arrays(path: Path) -> bool:
    if path.is_symlink() or not path.is_dir():
        return False
    return bool(_ARRAYS.fullmatch(path.name)) or is_older_arrays(path)


def _remove_arrays(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if _ORBAX_FOLDER.fullmatch(path.name) and path.is_dir() and not path.is_symlink():
                _remove_arrays(path)
            elif _ORBAX_FILE.fullmatch(path.name):
                path.unlink()
        folder.rmdir()


def _check_equal(read: dict[str, np.ndarray], written: dict[str, np.ndarray]) -> None:
    def content(x: np.ndarray | None) -> Any:
        return None if x is None else (x.dtype, x.shape, zlib.crc32(x.tobytes()))

    for name in (name for name in written if content(read.get(name)) != content(written[name])):
        raise ValueError(f"{name} does not read back as it was written.")


def _arrays(folder: Path, manifest: dict[str, Any]) -> Path:
    return folder / Path(str(manifest.get("arrays"))).name


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
