import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT

# A module imports only from the rows above its own. Those of the first row may use one another.
LAYERS = [
    {
        "distributions",
        "inputs",
        "masks",
        "schedules",
        "settings",
        "spaces",
        "static",
        "transition",
        "tree",
    },
    {"losses"},
    {"networks", "envs", "replay"},
    {"updates"},
    {"algorithms"},
    {"training"},
    {"storage"},
    {"experiments"},
    {"cli", "testing"},
]
ROW = {name: row for row, names in enumerate(LAYERS) for name in names}
FILES = [
    path
    for path in (ROOT / "jrl").rglob("*.py")
    if path.parent.name != "jrl" or path.stem[0] != "_"
]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports would hide from this test"
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (module.split(".")[1] for module in modules if module.split(".")[0] == "jrl")


@pytest.mark.parametrize("package", sorted(ROW))
def test_a_package_imports_only_from_the_rows_above(package):
    own = [
        path
        for path in FILES
        if path.relative_to(ROOT / "jrl").parts[0].removesuffix(".py") == package
    ]
    assert own
    for path in own:
        for other in set(imported_packages(path)) - {package}:
            assert ROW[other] < max(ROW[package], 1), f"{path} imports {other}"


def test_every_package_has_a_row():
    assert {path.relative_to(ROOT / "jrl").parts[0].removesuffix(".py") for path in FILES} == set(
        ROW
    )


def test_import_starts_no_backend_and_a_first_make_inside_jit_leaks_nothing():
    script = """
import sys, jax, jrl
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized()
assert not {"gymnax", "seaborn", "matplotlib.pyplot", "pandas", "orbax"} & set(sys.modules)
first = jax.jit(lambda key: jrl.make("Acrobot-v1").reset(key)[0])(jax.random.key(0))
env = jrl.make("Acrobot-v1")
assert not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(env))
assert first.shape == (6,)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
