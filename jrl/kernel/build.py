"""Compiling the kernel. The package's build runs this file, so it imports nothing of jrl."""

import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).with_name("native")
# Named for its source, so that a checkout never loads one that was built from another commit.
_TEXT = b"".join(path.read_bytes() for path in sorted(SOURCE.glob("*.[ch]*")))
LIBRARY = SOURCE.with_name(f"kernel-{hashlib.sha256(_TEXT).hexdigest()[:12]}.so")

PORTABLE = {"portable": ["-DJRL_LANES=4"]}
X86 = PORTABLE | {
    "avx2": ["-DJRL_LANES=8", "-mavx2", "-mfma"],
    "avx512": ["-DJRL_LANES=16", "-mavx512f", "-mfma"],
}
_FLAGS = (
    "-std=c++17",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-math-errno",
    "-ffp-contract=fast",
)


def build(
    library: Path = LIBRARY,
    flags: Sequence[str] = (),
    sets: Mapping[str, Sequence[str]] = X86 if platform.machine() == "x86_64" else PORTABLE,
) -> Path:
    """Write `library` with the compiler in `CXX`, or raise `OSError` or `CalledProcessError`."""
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), *_FLAGS, *flags]
    # Found without importing jaxlib, which refuses some CPUs.
    headers = Path(importlib.util.find_spec("jaxlib").origin).with_name("include")  # type: ignore
    choice = ["-DJRL_X86"] if sets == X86 else []
    units: dict[str, list[Any]] = {"calls": [*choice, "-isystem", headers, SOURCE / "calls.cc"]} | {
        name: [f"-DJRL_SET={name}", *more, SOURCE / "routines.cc"] for name, more in sets.items()
    }
    with tempfile.TemporaryDirectory(dir=library.parent, prefix=".build-") as folder:
        objects, draft = [Path(folder, f"{name}.o") for name in units], Path(folder, library.name)
        for unit, output in zip(units.values(), objects, strict=True):
            subprocess.run([*compiler, "-c", *unit, "-o", output], check=True)
        subprocess.run([*compiler, "-shared", "-pthread", *objects, "-o", draft], check=True)
        # Not written in place, which would crash a process that has the old one loaded.
        return draft.replace(library)
