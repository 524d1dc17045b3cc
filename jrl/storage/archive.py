"""A folder of named arrays with a manifest, which is either whole or known to be damaged."""

import json
import os
import shutil
import threading
import uuid
import zlib
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1
MANIFEST = "manifest.json"

# Orbax numbers its operations with global counters.
_ORBAX = threading.Lock()


class DamagedError(ValueError):
    """A file is missing, or is not as it was written."""


def write(folder: Path, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Create or replace the archive in `folder`. Until that succeeds, the old one stays whole."""
    from jrl.storage import orbax_files

    new = folder / f"arrays-{uuid.uuid4().hex[:8]}"
    try:
        new.mkdir(parents=True)
        with _ORBAX:
            orbax_files.write(new, arrays)
        write_json(folder / MANIFEST, manifest | {"arrays": new.name, "checksums": _checksums(new)})
    except (OSError, ValueError) as error:
        shutil.rmtree(new, ignore_errors=True)
        # TensorStore reports a full disk as a ValueError, with pages of context in brackets.
        raise OSError(
            f"Could not write {folder}: {str(error).partition(' [tensorstore')[0]}"
        ) from error
    for old in set(folder.glob("arrays-*")) - {new}:
        shutil.rmtree(old, ignore_errors=True)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest, once every file is known to be as it was written."""
    manifest = read_json(folder / MANIFEST)
    if _checksums(_arrays(folder, manifest)) != manifest.get("checksums"):
        raise DamagedError(f"{folder} is damaged: its files differ from their checksums.")
    return manifest


def read_arrays(folder: Path, manifest: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the arrays by name."""
    from jrl.storage import orbax_files

    with _ORBAX:
        return orbax_files.read(_arrays(folder, manifest))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Replace the file at `path` in one step, and stamp it with the format's version."""
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(json.dumps({"format": FORMAT, **content}, indent=1))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read_json(path: Path) -> dict[str, Any]:
    """Undo `write_json`, unless the file is from a later jrl."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path} is damaged or missing: {error!r}.") from None
    if version > FORMAT:
        raise ValueError(
            f"{path} has format version {version}, but this jrl reads up to version {FORMAT}. "
            "Upgrade jrl."
        )
    return content


def _arrays(folder: Path, manifest: dict[str, Any]) -> Path:
    return folder / Path(str(manifest.get("arrays"))).name


def _checksums(folder: Path) -> dict[str, int]:
    # Hidden files are those that file managers leave behind.
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): zlib.crc32(path.read_bytes()) for path in files}
