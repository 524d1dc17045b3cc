import ast
import graphlib
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# Within each package, a part imports only from the rows above its own.
LAYERS = {
    "jrl": [
        {"core", "hosted"},
        {"kernel", "masks", "schedules", "settings"},
        {"spaces", "tree"},
        {"distributions", "transition"},
        {"data", "losses"},
        {"networks", "envs", "replay"},
        {"updates", "wrappers"},
        {"regimes"},
        {"algorithms"},
        {"addons"},
        {"presets", "training"},
        {"games", "storage"},
        {"experiments"},
        {"diagnosis"},
        {"cli", "testing"},
    ],
    "jrl.algorithms": [
        {"parts"},
        {"base"},
        {"agent", "dqn", "ppo", "pqn", "sac", "td3"},
        {"a2c", "crossq", "games", "offline", "teams", "tqc"},
    ],
    "jrl.regimes": [
        {"parts"},
        {"evaluation", "sources"},
        {"hindsight", "protocol"},
        {"stepwise"},
        {"data", "replay", "rollout"},
        {"self_play"},
    ],
    "jrl.experiments": [
        {"statistics"},
        {"planning"},
        {"bookkeeping"},
        {"running"},
        {"reporting"},
        {"campaign", "evolving", "plots"},
        {"comparing", "searching", "sweeping"},
        {"tuning"},
        {"submitting"},
    ],
}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "jrl").rglob("*.py")
}


def imported(path):
    """Yield the modules of jrl that a file imports, in functions and for type checkers too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports would hide from this test"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield from [each for each in (name, node.module) if each in FILES][:1]


IMPORTS = {module: set(imported(path)) for module, path in FILES.items()}


def part_of(module, package):
    inner = module.removeprefix(f"{package}.")
    return None if inner == module or inner == "__main__" else inner.partition(".")[0]


@pytest.mark.parametrize("package", LAYERS)
def test_a_part_imports_only_from_the_rows_above(package):
    rows = {name: row for row, names in enumerate(LAYERS[package]) for name in names}
    assert {part_of(module, package) for module in FILES} - {None} == set(rows)
    for module, others in IMPORTS.items():
        if part := part_of(module, package):
            for other in {part_of(other, package) for other in others} - {part, None}:
                assert rows[other] < rows[part], f"{module} imports {other}"


def test_no_modules_import_one_another_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(FILES)


def test_import_starts_no_backend_and_a_first_make_inside_jit_leaks_nothing():
    script = """
import sys, jax, jrl
from jrl import *
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
assert not {"gymnax", "seaborn", "matplotlib.pyplot", "pandas", "orbax"} & set(sys.modules)
first = jax.jit(lambda key: jrl.make("Acrobot-v1").reset(key)[0])(jax.random.key(0))
env = jrl.make("Acrobot-v1")
assert not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(env))
assert first.shape == (6,)
assert jrl.envs.kuhn_poker.exploitability and jrl.experiments.plots
"""
    subprocess.run([sys.executable, "-c", script], check=True)
