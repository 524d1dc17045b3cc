"""What a new process is spared."""

import subprocess
import sys

import pytest

from jrl.core.deferring import deferred


def printed(code, *args):
    return subprocess.check_output([sys.executable, "-c", code, *args], text=True).split()


def test_a_deferred_module_is_imported_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "slow_one.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    with deferred("slow_one", "sys"):
        import slow_one
    assert "slow_one" not in sys.modules
    assert slow_one.value == 3
    assert sys.modules.pop("slow_one").__file__ == str(tmp_path / "slow_one.py")


def test_an_env_is_made_without_what_draws_it_and_can_still_be_drawn():
    code = """
import sys, jax, jrl
env = jrl.make("Catch-bsuite")
print("seaborn" in sys.modules, "matplotlib.pyplot" in sys.modules)
import matplotlib; matplotlib.use("Agg")
print(type(env.source.render(env.reset(jax.random.key(0))[1], env.params)[0]).__name__)
"""
    assert printed(code) == ["False", "False", "Figure"]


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
