"""Building and loading the kernel."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from jrl import kernel
from jrl.cli import main
from jrl.kernel import build
from tests.helpers import ROOT

pytestmark = pytest.mark.usefixtures("built_kernel")


@pytest.mark.parametrize(
    ("wish", "told"),
    [
        ("Portable", "CPU kernel, with portable instructions"),
        ("OFF", "XLA, since JRL_KERNEL is off"),
    ],
)
def test_the_command_tells_what_is_in_use(wish, told, monkeypatch, capsys):
    monkeypatch.setenv("JRL_KERNEL", wish)
    assert main(["kernel"]) == 0
    assert told in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_widest_set_that_the_cpu_lists_is_chosen(monkeypatch):
    monkeypatch.delenv("JRL_KERNEL")
    flags = Path("/proc/cpuinfo").read_text().split()
    expected = "avx512" if "avx512f" in flags else "avx2" if "avx2" in flags else None
    assert kernel.status().instructions == expected


def test_an_unknown_set_is_refused(monkeypatch):
    monkeypatch.setenv("JRL_KERNEL", "avx3")
    with pytest.raises(ValueError, match="JRL_KERNEL"):
        kernel.status()


def test_a_failed_build_says_so_and_keeps_the_library(monkeypatch, capsys):
    before = build.LIBRARY.read_bytes()
    monkeypatch.setenv("CXX", "no-compiler")
    assert main(["kernel", "--build"]) == 2
    assert "needs a C++17 compiler" in capsys.readouterr().err
    assert build.LIBRARY.read_bytes() == before


def with_library(library, script, **variables):
    start = (
        f"from jrl.kernel import library\nlibrary.LIBRARY = library.LIBRARY / {str(library)!r}\n"
    )
    command = [sys.executable, "-c", start + script]
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | variables)


RUNS_ON_XLA = """
import numpy as np
from jrl.kernel import status
from jrl.kernel.layers import dense
assert "does not load" in str(status()), status()
assert dense([np.float32([[1, 2]])], np.float32([[3], [4]])) == 11
"""


@pytest.mark.long
def test_a_library_for_another_machine_leaves_the_layers_to_xla(tmp_path):
    (tmp_path / "other.so").write_text("not a library")
    with_library(tmp_path / "other.so", RUNS_ON_XLA)


@pytest.mark.long
@pytest.mark.parametrize(("part", "number"), [("MINOR", 0), ("MINOR", 999), ("MAJOR", 99)])
def test_a_library_that_this_jaxlib_refuses_leaves_the_layers_to_xla(part, number, tmp_path):
    api = Path("xla", "ffi", "api")
    header = shutil.copytree(jax.ffi.include_dir() / api, tmp_path / api) / "c_api.h"
    name = f"#define XLA_FFI_API_{part}"
    header.write_text(re.sub(rf"{name} \d+", f"{name} {number}", header.read_text()))
    flags = ["-O0", "-isystem", str(tmp_path)]
    with_library(build.build(tmp_path / "other.so", flags, build.PORTABLE), RUNS_ON_XLA)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's runtime")
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_property_tests_under_the_address_sanitizer(lanes, tmp_path):
    """Each width is built as the portable set, so that any CPU runs it and every access is seen."""
    flags = ["-O1", "-fsanitize=address", "-Wno-psabi"]
    library = build.build(tmp_path / "checked.so", flags, {"portable": [f"-DJRL_LANES={lanes}"]})
    runtimes = (
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    files = [f"tests/kernel/test_{name}.py" for name in ("layers", "steps", "draws")]
    with_library(
        library,
        f"import pytest; raise SystemExit(pytest.main(['-qsx', *{files}]))",
        LD_PRELOAD=" ".join(runtimes),
        JRL_KERNEL="portable",
        ASAN_OPTIONS="detect_leaks=0",
    )
