"""A process that does one contender's work whenever it is asked, and reports the time."""

import importlib.metadata
import io
import json
import os
import subprocess
import sys
import tarfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
RELEASE = "f8d6746"
ENVIRONMENTS = {
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
    "torch": [
        "torch==2.13.0",
        "stable-baselines3==2.9.2",
        "sbx-rl==0.28.0",
        "benchmarl==1.5.2",
        "vmas==1.5.2",
    ],
    "d3rlpy": ["torch==2.13.0", "d3rlpy==2.8.1"],
    "zoo": ["torch==2.13.0", "stable-baselines3==2.9.2", "rl_zoo3==2.9.2"],
}
JAX = "jaxlib", "jax-cuda", "jax_cuda", "nvidia", "libtpu"
PEERS = {"rejax": "rejax", "sb3": "torch", "sbx": "torch", "benchmarl": "torch", "zoo": "zoo"}
PEERS["d3rlpy"] = "d3rlpy"


class Worker:
    """The driver's handle on such a process."""

    def __init__(self, contender, name, workload):
        # The release is run by its own copy of this file, on today's workload.
        root, module = (release(), "jrl") if contender == "release" else (ROOT, contender)
        command = [python_for(contender), "-m", "benchmarks.worker", module, name]
        self.process = subprocess.Popen(
            [*command, json.dumps(workload)],
            cwd=root,
            env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._read()

    def run(self):
        """Return the seconds that one more run takes."""
        print(file=self.process.stdin, flush=True)
        return self._read()

    def close(self):
        """End the process, and return the peak memory of it or its largest child, in MB."""
        self.process.stdin.close()
        _, _, usage = os.wait4(self.process.pid, 0)
        return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    def _read(self):
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args[3]} failed. Its error is printed above.")
        return json.loads(line)


def release():
    """Return a folder with release 0.2, from git's history. Python started there imports it."""
    folder = ROOT / ".peers" / RELEASE
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def python_for(contender):
    """Return the contender's interpreter, installing a peer apart from jrl."""
    if contender not in PEERS:
        return sys.executable
    folder = ROOT / ".peers" / PEERS[contender]
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    # A JAX peer gets jrl's version of JAX and its plugins, so that only the libraries differ.
    ours = (x for x in importlib.metadata.distributions() if x.name.lower().startswith(JAX))
    jax = f"jax=={importlib.metadata.version('jax')}"
    packages = [*ENVIRONMENTS[folder.name], jax, *sorted(f"{x.name}=={x.version}" for x in ours)]
    if not stamp.exists() or stamp.read_text().split() != packages:
        print(f"Installing {contender} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        stamp.write_text("\n".join(packages))
    return str(python)


def serve(contender, name, workload):
    # By descriptor, since JaxMARL puts `sys.stdout` back as it loads, and then prints.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module = importlib.import_module(f"benchmarks.contenders.with_{contender}")
    work = module.prepare(name, json.loads(workload))
    print("{}", file=replies, flush=True)
    for _ in sys.stdin:
        began = time.perf_counter()
        work()
        print(time.perf_counter() - began, file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
