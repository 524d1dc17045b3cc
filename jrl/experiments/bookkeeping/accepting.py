"""Saying that an edit changes nothing."""

from pathlib import Path

from jrl.core.inputs import as_path
from jrl.experiments.bookkeeping import record
from jrl.experiments.bookkeeping.directory import SEARCH, SETTINGS, STUDY
from jrl.storage import archive, records


def accept_code(directory: str | Path) -> None:
    """Let the next call on a directory record its code afresh, whatever it was before.

    The directory of a sweep, a comparison or a search refuses code that differs from what its
    results came from. Call this once after an edit that you know to change no result. Other
    settings are still refused. A checkpoint from `jrl.save` loads with any code afterwards.
    """
    folder = as_path(directory)
    if records.is_whole(path := folder / archive.MANIFEST, "arrays", "steps"):
        return records.write(path, records.read(path) | {"accepted": True, "outputs": None})
    has_more = any((folder / name).is_file() for name in (STUDY, SEARCH))
    if not has_more and not (folder / SETTINGS).is_file():
        raise FileNotFoundError(f"{folder} holds no sweep, comparison, search or checkpoint.")
    for path in folder.rglob(SETTINGS) if has_more else [folder / SETTINGS]:
        if not has_more or records.is_whole(path, "points", "seeds"):
            stored = record.read(path)
            points = [point | {"accepted": True} for point in stored["points"]]
            records.write(path, stored | {"points": points, "fingerprint": {}})
    if (path := folder / SEARCH).is_file():
        records.write(path, records.read(path) | {"fingerprints": {}})
