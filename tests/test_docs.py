"""Every Python block of the README and the docs runs, and so does every notebook."""

import re
import sys
import types

import jax
import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    text = page.read_text()
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))
        with jax.numpy_rank_promotion("allow"):
            exec(compile(padding + block[1], str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    "path",
    [pytest.param(x, marks=[pytest.mark.long] * (x.stem != "quick_start")) for x in NOTEBOOKS],
    ids=lambda path: path.name,
)
def test_a_notebook_runs_and_draws(path, tmp_path, room_for_a_process):
    notebook = nbformat.read(path, as_version=4)
    assert pictures(notebook), "commit notebooks with their figures"
    for cell in notebook.cells:
        cell.source = re.sub(r"(?m)^STEPS = [\d_]+", "STEPS = 3_200", cell.source)
        cell.source = re.sub(r"(?m)^TRIALS = \d+", "TRIALS = 2", cell.source)
        short = "steps=STEPS, evaluations=2, eval_episodes=2,"
        cell.source = cell.source.replace("steps=STEPS,", short)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook)


def pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [kind for output in outputs for kind in output.get("data", {}) if "image" in kind]
