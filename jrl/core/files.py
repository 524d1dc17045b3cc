"""The one way in which jrl writes a file: whole, or not at all."""

import contextlib
import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jrl.core.inputs import as_path


class Format(NamedTuple):
    """A kind of file, and the suffixes that it goes by. The first is the usual one."""

    name: str
    suffixes: tuple[str, ...]

    def checked(self, path: Any) -> Path:
        """Return `path`, unless its name says another format. `policy` and `lr0.01` say none."""
        file = as_path(path)
        suffix = file.suffix.lower()
        if suffix[1:2].isalpha() and suffix not in self.suffixes:
            raise ValueError(
                f"{file.name} would be {self.name}, and not a {suffix} file. "
                f"Name it {file.stem}{self.suffixes[0]}."
            )
        return file


def check_writable(path: Any) -> None:
    """Find out before the work, rather than after, whether `replacing` can write `path`."""
    file = as_path(path)
    _check_replaceable(file)
    if file.is_file() or not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=file.parent).close()


def write_text(path: Any, text: str) -> None:
    """Replace `path` with `text`, in UTF-8."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8", newline="")


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place of `path` in one step.

    After an error, a full disk or a kill, the file that was there is untouched. The draft has the
    suffix of `path`, from which some libraries take the format.
    """
    file = as_path(path)
    _check_replaceable(file)
    if file.exists() and not file.is_file():  # Such as /dev/stdout.
        yield file
        return
    draft = _draft_of(file)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if file.is_file():
            shutil.copymode(file, draft)
        draft.replace(file)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(file)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yield a draft to fill, which then becomes `folder` in one step. That must be empty or new."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} is there already, and is left as it is. Choose a new folder.")
    draft = _draft_of(folder)
    draft.mkdir()
    try:
        yield draft
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_of(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")


def _check_replaceable(file: Path) -> None:
    """A rename asks only the folder, and would replace a file that its owner has protected."""
    if file.is_dir() or (file.exists() and not os.access(file, os.W_OK)):
        code = errno.EISDIR if file.is_dir() else errno.EACCES
        raise OSError(code, os.strerror(code), str(file))
