"""The one way in which jrl writes a file: whole, or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jrl.core.inputs import as_path


@contextlib.contextmanager
def replacing(path: Any) -> Iterator[Path]:
    """Yield a draft to write, which then takes the place of `path` in one step.

    After an error, a full disk or a kill, the file that was there is untouched. The draft has the
    suffix of `path`, from which some libraries take the format.
    """
    file = as_path(path)
    if file.exists() and not (file.is_file() or file.is_dir()):  # Such as /dev/stdout.
        yield file
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".draft-{uuid.uuid4().hex}{file.suffix}")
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
