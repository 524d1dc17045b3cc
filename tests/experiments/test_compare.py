import csv
import io
import itertools
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jrl
from jrl.core import cluster
from jrl.experiments.planning.tasks import folder_of
from jrl.experiments.reporting.typeset import Table
from jrl.experiments.running import placement
from jrl.experiments.running.batch import Batch
from jrl.testing import Endless, count_compilations
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.helpers import small_dqn

ALGORITHMS = {"Slow": Scripted(rate=0.025), "Fast": Scripted(rate=0.1)}
SCALES = {"One": (0, 1), "Ten": (0, 10)}


def tasks():
    return {"One": Dial(), "Ten": jrl.make(Dial(), reward=10)}


def compare(algorithms=ALGORITHMS, envs=None, **options):
    options = QUIET | {"seeds": 2, "evaluations": 4} | options
    return jrl.compare(algorithms, envs or tasks(), **options)


def trained(**options):
    runs = set()
    return compare(callback=lambda x, _: runs.add(tuple(x.values())), **options), runs


def test_the_statistics_are_those_worked_out_by_hand():
    study = compare(steps={"one": "8e1", "Ten": 40}, references=SCALES)
    np.testing.assert_allclose(study.scores()[:, 0], [[0.2, 0.1], [0.8, 0.4]], 1e-5)
    summary = study.summary().loc["Fast"]
    for name, value in {"iqm": 0.6, "mean": 0.6, "median": 0.6, "optimality_gap": 0.4}.items():
        assert [summary[name + end] for end in ("", "_low", "_high")] == pytest.approx([value] * 3)
    assert study.by_task().loc[("Ten", "Fast"), "iqm"] == pytest.approx(4)
    assert study.improvement()["probability"].to_dict() == {
        ("Slow", "Fast"): 0,
        ("Fast", "Slow"): 1,
    }
    assert study["fast", "ten"].run(seed=1).steps == 40
    assert study.differences().reset_index().values.tolist() == [["rate", "", 0.025, 0.1]]
    assert "| Ten | 1.00 [1.00, 1.00] | **4.00** [4.00, 4.00] |" in study.to_markdown()
    assert r"Normalised optimality gap & 0.85 [0.85, 0.85] & \textbf{0.40}" in study.to_latex()


def test_scores_run_from_random_play_to_the_best_evaluation_or_to_the_lowest():
    study = compare({"Slow": Scripted(rate=0.025), "Falls": Scripted(rate=0.1, turn=60)})
    low, high = study.references["Ten"]
    assert (abs(low) < 1, high) == (True, pytest.approx(6))
    assert study.scores().sel(task="Ten")[1, 0] == pytest.approx((4 - low) / (6 - low))
    lowest = study.scored_by("-eval_return", {"One": ["1", 0]})
    assert lowest.scores().sel(task="One")[:, 0].values == pytest.approx([0.8, 0.6])
    assert "| One | **0.20**" in lowest.to_markdown()


def test_a_run_that_diverged_counts_as_the_worst():
    with pytest.warns(RuntimeWarning, match="Wild on .* met NaN"):
        study = compare({"Wild": Scripted(limit=0), **ALGORITHMS}, references=SCALES)
    assert study.summary().loc["Wild", ["iqm", "failed"]].tolist() == [0, 4]
    assert "| Runs that failed | 4 | 0 | 0 |" in study.to_markdown()
    with pytest.warns(RuntimeWarning, match="count as the worst"):
        study = compare({"Wild": Scripted(limit=0), "Bad": Scripted(rate=-0.1)}, references=SCALES)
    assert study.scores().values == pytest.approx(-0.8)
    assert "Nothing beat random play" not in repr(study)


def test_a_metric_that_ends_as_nan_is_a_failure_and_unequal_budgets_earn_a_warning():
    with pytest.warns(UserWarning, match="Scripted on Endless takes 20 steps and not 12"):
        study = compare(
            [Scripted()],
            jrl.make(Endless(True), max_steps_in_episode=30),
            steps=12,
            metric="train_return",
        )
    assert study.summary().loc["Scripted", ["iqm", "failed"]].tolist() == [0, 2]


def test_only_what_is_new_is_trained_and_the_directory_reopens(tmp_path):
    options = {"directory": tmp_path / "my paper", "seeds": 1}
    compare({"Slow": ALGORITHMS["Slow"]}, {"One": Dial()}, **options)
    _, runs = trained(**options)
    assert runs == set(itertools.product(ALGORITHMS, SCALES, [0])) - {("Slow", "One", 0)}
    study, runs = trained(**options | {"seeds": 2})
    assert runs == set(itertools.product(ALGORITHMS, SCALES, [1]))
    assert jrl.load_study(options["directory"]).to_csv() == study.to_csv()
    compare({"slow": Scripted(rate=0.05)}, **options)
    reopened = jrl.load_study(options["directory"])
    assert reopened.algorithms == ["Slow", "Fast", "slow"]
    assert reopened.summary()["seeds"].tolist() == [1] * 3
    with pytest.raises(ValueError, match=r"rate is 0\.1 there and 0\.2 here"):
        compare({"New": Scripted(), "Fast": Scripted(rate=0.2)}, **options)
    assert not list(options["directory"].glob("new*"))
    with pytest.raises(ValueError, match="load_study"):
        jrl.load_results(options["directory"])


@pytest.mark.parametrize("on_disk", [False, True])
def test_an_interrupted_comparison_carries_on(on_disk, tmp_path, monkeypatch):
    options, advance = {"directory": tmp_path if on_disk else None}, Batch.advance

    def advance_or_stop(batch):
        if batch.jobs[0].algo.rate == 0.1:
            raise KeyboardInterrupt
        return advance(batch)

    monkeypatch.setattr(placement, "cores", lambda: 1)
    with monkeypatch.context() as patch:
        patch.setattr(Batch, "advance", advance_or_stop)
        with pytest.raises(KeyboardInterrupt):
            compare(**options)
    assert not on_disk or "no seed finished" in repr(jrl.load_study(tmp_path))
    study, runs = trained(**options)
    assert {algorithm for algorithm, _, _ in runs} == {"Fast"}
    assert study.to_csv() == compare().to_csv()


@pytest.mark.cpu
def test_sweeps_of_one_seed_train_side_by_side(monkeypatch):
    everyone, advance = threading.Barrier(4, timeout=60), Batch.advance

    def meet_first(batch):
        if batch.points == 3 and batch.rounds == 6:
            everyone.wait()
        return advance(batch)

    monkeypatch.setattr(placement, "cores", lambda: 4)
    monkeypatch.setattr(Batch, "advance", meet_first)
    assert compare(seeds=1).scores().shape == (2, 1, 2)


def test_hosts_share_the_runs_of_all_sweeps_evenly(monkeypatch):
    monkeypatch.setattr(cluster.jax, "process_count", lambda: 4)
    monkeypatch.setattr(cluster.jax, "process_index", lambda: 3)
    assert cluster.share([["a", "b", "c"], ["d", "e", "f"], ["g", "h"]]) == [[], ["d"], ["h"]]


def test_a_name_means_the_preset_or_else_the_defaults(monkeypatch):
    monkeypatch.setattr(
        "jrl.experiments.comparing.conduct",
        lambda parts, *_: pytest.fail(str([x.design.variants[0].algo for x in parts])),
    )
    with pytest.raises(pytest.fail.Exception) as made:
        jrl.compare(["DQN"], ["acrobot-v1", "Catch-bsuite"], steps=100)
    assert str(made.value) == str([jrl.preset("dqn", "Acrobot-v1")[0], jrl.DQN()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": [Scripted(), small_dqn()]}, "DQN on One: DQN needs discrete actions"),
        ({"algorithms": [Scripted(), Scripted()]}, "Two algorithms are called 'Scripted'"),
        ({"algorithms": {"A": jrl.DQN}}, r"such as jrl.DQN\(\)"),
        ({"algorithms": {}}, "no algorithms"),
        ({"envs": ["CartPole-v1"] * 300}, "600 sweeps, but the limit is 500"),
        ({"seeds": 300_000}, "1,200,000 runs"),
        ({"steps": {"One": 80}}, "nothing for the task 'Ten'"),
        ({"metric": "eval_wins"}, "Unknown metric of Scripted"),
        ({"references": {"Two": (0, 1)}}, "Unknown task in references"),
        ({"references": {"One": (1, 1)}}, "two unequal numbers"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_trains(options, message, tmp_path):
    with count_compilations() as compiled, pytest.raises(ValueError, match=message):
        compare(**options, directory=tmp_path)
    assert "jit(start)" not in compiled
    assert not list(tmp_path.iterdir())


def test_labels_stay_text_in_every_table(tmp_path):
    label = "=[a]_b & 5% $x^2$ |<i>*\\"
    study = compare({label: Scripted()}, {"../up": Dial()}, directory=tmp_path / "in")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    latex = r"={[}a]\_b \& 5\% \$x\textasciicircum{}2\$ \textbar{}\textless{}i\textgreater{}{*}"
    assert latex + r"\textbackslash{} \\" in study.to_latex()
    assert r"=\[a\]\_b \& 5% \$x^2\$ \|\<i\>\*\\ |" in study.to_markdown()
    assert next(csv.DictReader(io.StringIO(study.to_csv())))["algorithm"] == f"'{label}"
    assert r"Q($\lambda$)" in Table(["Q(λ)"], []).as_latex()
    study.plot().savefig(io.BytesIO())


@given(st.lists(st.text(), min_size=2, max_size=4, unique=True))
def test_any_labels_keep_a_tables_shape_and_get_folders_of_their_own(labels):
    table = Table(labels, [[list(labels)]])
    for line in table.as_markdown().splitlines():
        assert line.replace("\\\\", "").replace("\\|", "").count("|") == len(labels) + 1
    assert table.as_latex().replace("\\&", "").count("&") == 2 * (len(labels) - 1)
    assert len({folder_of(label).lower() for label in labels}) == len(labels)


@pytest.mark.long
def test_teams_and_host_envs_are_compared_too():
    teams = compare(
        ["ippo", jrl.MAPPO()], ["mpe/simple_speaker_listener"], steps=2_048, evaluations=1
    )
    assert np.isfinite(teams.scored_by("eval_return_speaker").summary()["iqm"]).all()
    both = compare([small_dqn()], ["gymnasium/CartPole-v1", "CartPole-v1"], keep_best=True)
    assert np.isfinite(both.scores()).all()
    assert both["DQN", "gymnasium/CartPole-v1"].best_run(seed=1).steps in (20, 40, 60, 80)
