"""What a new process is spared."""

import gc
import subprocess
import sys

import pytest

import jrl
from jrl.core.deferring import deferred
from jrl.core.garbage import imported
from jrl.testing import count_compilations
from tests.helpers import ROOT


def printed(code, *args):
    line = [sys.executable, "-c", code, *args]
    return subprocess.check_output(line, text=True, cwd=ROOT).split()


def test_a_deferred_module_is_imported_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "slow_one.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    with deferred("slow_one", "sys"):
        import slow_one
    assert "slow_one" not in sys.modules
    assert slow_one.value == 3
    assert sys.modules.pop("slow_one").__file__ == str(tmp_path / "slow_one.py")


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("enabled", [False, True])
def test_an_import_leaves_the_collector_as_it_was(enabled, frozen, tmp_path, monkeypatch):
    (tmp_path / "whole_one.py").write_text("import gc; collects = gc.isenabled()")
    (tmp_path / "broken_one.py").write_text("raise KeyError")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        (gc.enable if enabled else gc.disable)()
        (gc.freeze if frozen else gc.unfreeze)()
        assert imported("whole_one") is sys.modules["whole_one"]
        assert not sys.modules.pop("whole_one").collects
        with pytest.raises(KeyError):
            imported("broken_one")
        assert (gc.isenabled(), gc.get_freeze_count() > 0) == (enabled, frozen)
    finally:
        gc.unfreeze()
        gc.enable()


def test_a_sweep_loads_no_heavy_package_and_its_env_can_still_be_drawn():
    code = """
import sys, jax, jrl
env = jrl.make("Pong-misc")
from tests.helpers import small_dqn
jrl.sweep(small_dqn(), "CartPole-v1", steps=100, seeds=1, evaluations=1, progress=False)
print(*(name for name in sys.argv[1:] if name in sys.modules))
import matplotlib; matplotlib.use("Agg")
print(type(env.source.render(env.reset(jax.random.key(0))[1], env.params)).__name__)
"""
    heavy = "matplotlib seaborn PIL pandas xarray scipy.stats orbax tensorstore optuna"
    assert printed(code, *heavy.split()) == ["AxesImage"]


def test_the_spaces_of_a_team_are_read_without_compiling():
    jrl.make("mpe/simple")
    with count_compilations() as compiled:
        jrl.make("mpe/simple_spread", N=11)
    assert compiled == []


@pytest.mark.long
@pytest.mark.parametrize("task", [("DQN", "CartPole-v1"), ("MADDPG", "mpe/simple_spread")])
def test_a_second_process_compiles_nothing(task, tmp_path):
    code = """
import sys, jax, jrl
jax.numpy.ones(3)
jrl.keep_compiled(sys.argv[1])
jax.monitoring.register_event_listener(lambda name, **_: print(name.split("/")[-1]))
jrl.sweep(getattr(jrl, sys.argv[2])(), sys.argv[3], steps=10_000, seeds=2)
"""
    first, second = (printed(code, str(tmp_path / "a cache"), *task) for _ in range(2))
    assert "cache_misses" in first
    assert second.count("cache_hits") == second.count("compile_requests_use_cache") > 3
