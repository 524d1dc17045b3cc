"""Callbacks with the policy, the progress of one run, live curves and videos."""

import io

import imageio.v3 as imageio
import jax
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from PIL import Image

import jrl
from jrl.experiments import Episode, LiveCurves
from jrl.experiments.running import placement, scheduler
from jrl.training import watching
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.experiments.test_trials_and_best import records, scripted
from tests.helpers import ROOT

SHORT = {"steps": 80, "evaluations": 4, "eval_episodes": 1}


class Lit(Dial):
    def draw(self, state, params):
        return np.full((4, 6, 3), 200)


@pytest.mark.parametrize("vmaps", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_sweeps_callback_gets_the_policy_of_each_point(vmaps, monkeypatch):
    monkeypatch.setattr(scheduler, "BACKLOG", 1)
    monkeypatch.setattr(placement, "vmaps", lambda device: vmaps)
    seen = []
    scripted(grid={"rate": [0.01, 0.1]}, callback=lambda *given, run=None: seen.append(given))
    assert {len(given) for given in seen} == {2}
    seen.clear()
    scripted(grid={"rate": [0.01, 0.1]}, callback=lambda a, b, run: seen.append((a, b, run)))
    assert len(seen) == 16
    for labels, point, run in seen:
        assert run.state.level == pytest.approx(labels["rate"] * point["step"] / 10)
        assert run.steps == run.history["step"][-1] == point["step"]
        assert run.history["eval_return"][-1] == point["eval_return"]


def test_train_and_resume_call_back_with_policies_that_stay_as_they_were(key, tmp_path):
    seen = []

    def note(labels, point, run):
        seen.append((point, run))

    run = jrl.train(Scripted(), Dial(), key=key, callback=note, **SHORT)
    jrl.resume(run, callback=note, **SHORT)
    assert [point["step"] for point, _ in seen] == list(range(20, 161, 20))
    for point, policy in seen:
        assert point["eval_return"] == pytest.approx(point["step"] / 1000)
        assert policy.state.level == policy.history["eval_return"][-1] == point["eval_return"]
    with pytest.raises(ValueError, match="under jit or vmap"):
        jax.jit(lambda key: jrl.train(Scripted(), Dial(), key=key, callback=note, **SHORT))(key)
    with pytest.raises(ValueError, match=r"function of \(labels, point\)"):
        jrl.train(Scripted(), Dial(), key=key, callback=lambda point: 0, **SHORT)
    with pytest.raises(ZeroDivisionError) as stopped:
        jrl.train(Scripted(), Dial(), key=key, callback=lambda *_: 1 / 0, **SHORT)
    assert stopped.value.run.steps == 20


def test_train_shows_progress_only_once_it_is_long(key, capsys, monkeypatch):
    def shown(**options):
        jrl.train(Scripted(), Dial(), key=key, **SHORT | options)
        return capsys.readouterr().err

    assert shown() == ""
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)
    assert shown(progress=False) == ""
    assert "at step 60: eval_return 0.06," in shown().splitlines()[2]
    monkeypatch.setattr(watching.meters, "on_screen", lambda: True)
    assert "100%" in shown()


def test_live_curves_have_a_line_for_each_label():
    scripted(grid={"rate": [0.01, 0.1]}, callback=(curves := LiveCurves("EVAL_RETURN", "span")))
    returns, spans = curves.plot().axes
    ends = sorted(np.nanmax(line.get_ydata()) for line in returns.lines)
    assert ends == pytest.approx([0.08, 0.8])
    assert np.isfinite(spans.lines[0].get_ydata()).sum() == 8


@pytest.mark.long
def test_live_curves_redraw_one_picture_in_a_notebook():
    source = """
import jax, jrl
from tests.experiments.scripted import Dial, Scripted
curves = jrl.experiments.LiveCurves()
run = jrl.train(Scripted(), Dial(), key=jax.random.key(0), steps=80, callback=curves)
"""
    again = "import io, IPython; file = io.BytesIO(); curves.plot().savefig(file, dpi=100)"
    cells = source, f"{again}; IPython.display.Image(file.getvalue())"
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT}}).execute()
    live, final = ([x.data["image/png"] for x in c.outputs if "data" in x] for c in notebook.cells)
    assert len(live) == 1
    assert live == final


def test_an_mp4_has_every_frame_unstretched(tmp_path):
    frames = np.zeros((5, 33, 47, 3), np.uint8)
    frames[:, :, 24:] = 50 * np.arange(5)[:, None, None, None]
    Episode(frames).save(path := tmp_path / "-an episode.MP4")
    read = imageio.imread(path, plugin="pyav")
    assert read.shape == (5, 34, 48, 3)
    np.testing.assert_allclose(read[:, :33, :47], frames, atol=12)


def test_tensorboard_gets_videos_of_the_first_seed(tmp_path):
    options = QUIET | {"seeds": [5, 2], "evaluations": 4, "videos": 2}
    jrl.sweep(Scripted(), Lit(), tensorboard=tmp_path, **options)

    def videos(seed):
        events = records(next(tmp_path.glob(f"seed={seed}/*")))
        return {x.step: v.image for x in events for v in x.summary.value if v.tag == "episode"}

    assert (list(videos(5)), list(videos(2))) == ([40, 80], [])
    picture = Image.open(io.BytesIO(videos(5)[80].encoded_image_string))
    assert (picture.format, picture.convert("RGB").getpixel((5, 3))) == ("GIF", (200,) * 3)
    with pytest.raises(ValueError, match="give tensorboard or wandb"):
        jrl.sweep(Scripted(), Lit(), **options)


@pytest.mark.long
def test_weights_and_biases_gets_videos_and_an_undrawn_env_is_refused(tmp_path, monkeypatch):
    import wandb

    for name in "DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    options = QUIET | {"seeds": 1, "videos": True, "wandb": {"project": "a", "mode": "offline"}}
    with pytest.raises(ValueError, match=r"draw\(state, params\)"):
        jrl.sweep(Scripted(), Dial(), directory=tmp_path / "a", **options)
    assert not (tmp_path / "a").exists()
    jrl.sweep(Scripted(), Lit(), **options)
    wandb.teardown()
    (video,) = tmp_path.glob("wandb/offline-run-*/files/media/videos/episode_*.gif")
    assert Image.open(video).size == (6, 4)
