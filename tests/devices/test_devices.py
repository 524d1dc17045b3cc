"""A process's number of devices is fixed when it starts."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize("marks", ["not long", pytest.param("long", marks=pytest.mark.long)])
def test_on_four_devices(marks, room_for_a_process):
    line = [sys.executable, "-m", "pytest", "-q", "tests/devices/on_four.py", "-m", marks]
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    assert subprocess.run(line, cwd=ROOT, env=env, check=False).returncode == 0
