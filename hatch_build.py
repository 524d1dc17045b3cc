"""Compile the CPU kernel into a wheel. Without a compiler, the wheel goes without it."""

import runpy
import subprocess
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelHook(BuildHookInterface):
    def initialize(self, version, build_data):
        kernel = runpy.run_path(str(Path(self.root, "jrl", "kernel", "build.py")))
        try:
            library = kernel["build"]()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(
                f"jrl will run on XLA, since its kernel did not build: {error}"
            )
            return
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["force_include"][str(library)] = f"jrl/kernel/{library.name}"
