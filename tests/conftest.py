import ctypes
import gc
import os
import signal
import sys

import jax
import matplotlib
import psutil
import pytest
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache

from jrl.experiments.running import program

# The tests' networks are tiny, so nearly all their time would go into optimising machine code.
FLAGS = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_gpu_autotune_level=0",
]
if jax.__version_info__ < (0, 11):
    FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(FLAGS))
# Workers inherit this. With more arenas, memory that compiling has freed stays with the process.
os.environ.setdefault("MALLOC_ARENA_MAX", "2")
# Workers and their child processes share a GPU, if there is one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_default_matmul_precision", "highest")

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Two workers of this size, each with a test's own needs on top, stay within 4 GB.
WORKER_BYTES = 1.15e9
# What a release leaves is mostly imports. Without room above that, each test would release again.
LEAST_ROOM = 1.5e8
left_by_release = 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("cpu") and jax.default_backend() != "cpu":
        pytest.skip("Only a CPU works this way.")


@pytest.fixture(scope="session", autouse=True)
def share_compiled_programs(tmp_path_factory):
    """Workers and child processes compile a program once, and load it again after a release."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled"
    options = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0.2,
    }
    for name, value in options.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True)
def keep_the_shared_cache():
    """An example or a command may choose a cache of its own, which must not outlast its test."""
    before = {name: x for name, x in jax.config.values.items() if "_cache_" in name}
    yield
    for name in (name for name in before if jax.config.values[name] != before[name]):
        jax.config.update(name, before[name])
        compilation_cache.reset_cache()


@pytest.fixture(autouse=True)
def release_compiled_programs():
    """Each keeps about 35 MB, and hundreds of the 65,530 memory maps that Linux allows."""
    limit = max(WORKER_BYTES, left_by_release + LEAST_ROOM)
    if psutil.Process().memory_info().rss > limit and jax.default_backend() == "cpu":
        release()


@pytest.fixture
def room_for_a_process():
    """For a test that starts JAX in another process."""
    release()


def release():
    global left_by_release
    jax.clear_caches()
    program._recent.cache_clear()
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
    left_by_release = psutil.Process().memory_info().rss


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
