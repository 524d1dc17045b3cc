"""What makes a figure fit for a paper."""

import io
import itertools

import numpy as np
import pytest
from matplotlib import colors, pyplot

import jrl
from jrl.experiments import plots
from jrl.experiments.reporting.words import heading
from tests.experiments.scripted import QUIET, Dial, Scripted
from tests.experiments.test_compare import compare
from tests.experiments.test_tune import tune


def sweep(**options):
    return jrl.sweep(
        Scripted(noise=0.01), Dial(), **QUIET | {"seeds": 3, "evaluations": 4} | options
    )


FIGURES = {
    "one": lambda: sweep().plot(),
    "many": lambda: sweep(grid={"rate": np.linspace(0, 0.1, 9), "turn": [40, 60]}).plot(),
    "sensitivity": lambda: plots.sensitivity(sweep(grid={"rate": [0.01, 0.1]}), "rate"),
    "study": lambda: compare().plot(),
    "aggregates": lambda: compare().plot_aggregates(),
    "improvement": lambda: compare().plot_improvement(),
    "profiles": lambda: compare().plot_profiles(),
    "progress": lambda: tune().plot(),
    "effects": lambda: tune(
        space={"rate": [0.01, 0.1], "turn": {"low": 9, "high": 90}}
    ).plot_effects(),
}


@pytest.mark.parametrize("name", FIGURES)
def test_no_legend_lies_on_data_or_beyond_the_page_and_no_font_is_type_3(name):
    figure = FIGURES[name]().get_figure(root=True)
    figure.draw_without_rendering()
    for legend in filter(None, [*figure.legends, *(ax.get_legend() for ax in figure.axes)]):
        box = legend.get_window_extent()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        others = (x for ax in figure.axes for x in (ax, ax.xaxis.label))
        assert not any(box.overlaps(each.get_window_extent()) for each in others)
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert (b"/Type3" in file.getvalue(), b"/FontFile2" in file.getvalue()) == (False, True)


def test_a_curve_begins_with_the_untrained_policy_and_counts_its_seeds_once(tmp_path):
    results = sweep(directory=tmp_path)
    luck = np.mean([results.run(seed=seed).state.luck for seed in range(3)])
    for ax in results.plot(), jrl.load_results(tmp_path).plot():
        assert ax.lines[0].get_xdata().tolist() == [0, 20, 40, 60, 80]
        assert ax.lines[0].get_ydata()[0] == pytest.approx(luck)
    ax = plots.learning_curves({"A": results, "B": results, "C": sweep(seeds=2)})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "B", "C (2 seeds)"]
    assert ax.get_ylabel() == "Return\n(IQM of 3 seeds, 95% interval)"


def test_a_label_keeps_its_look_across_panels_and_looks_differ_in_grey():
    results, (_, (left, right)) = sweep(), pyplot.subplots(1, 2)
    plots.learning_curves(dict.fromkeys("ABCDEFGHI", results), ax=left)
    plots.learning_curves(dict.fromkeys("CA", results), ax=right)
    looks = [
        [(x.get_color(), x.get_linestyle(), x.get_marker()) for x in ax.lines]
        for ax in (left, right)
    ]
    assert looks[1] == [looks[0][2], looks[0][0]]
    assert len({look[1:] for look in looks[0]}) == 9
    greys = [np.dot(colors.to_rgb(look[0]), [0.3, 0.59, 0.11]) for look in looks[0][:4]]
    assert all(abs(a - b) > 0.25 for a, b in itertools.pairwise(greys))


def test_labels_are_words_and_printed_numbers_are_rounded():
    names = "eval_win_rate", "train_length", "approx_kl", "encoder.hidden_dim", "eval_return_good"
    expected = (
        "Win rate",
        "Training episode length",
        "Approx KL",
        "Encoder hidden size",
        "Return of good",
    )
    assert tuple(map(heading, names)) == expected
    results = sweep()
    score = results.summary()["iqm"].item()
    for text in repr(results), str(results.summary()), results.summary()._repr_html_():
        assert (f"{score:.4g}" in text, f"{score:.6f}" in text) == (True, False)
