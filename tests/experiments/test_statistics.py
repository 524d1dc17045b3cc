import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from jrl.experiments import plots
from jrl.experiments.statistics import (
    bootstrap_interval,
    iqm,
    iqm_interval,
    performance_profile,
    probability_of_improvement,
    profile_interval,
)

SCORES = [[1, 10], [2, 20], [3, 30], [-100, 1000]]
runs = st.lists(st.integers(-5, 5), min_size=2, max_size=9)


def test_the_iqm_is_the_mean_of_the_middle_half_of_all_tasks():
    assert iqm([0, 1, 3, 1000]) == 2
    assert iqm(SCORES) == (2 + 3 + 10 + 20) / 4


@pytest.mark.parametrize("runs", [2, 3, 5])
def test_the_interval_of_few_runs_holds_the_true_iqm(runs):
    draws = np.random.default_rng(0).normal(size=(600, runs))
    assert np.mean([low <= 0 <= high for low, high in map(iqm_interval, draws)]) >= 0.93


def test_the_interval_of_many_runs_is_as_wide_as_theory_says():
    # The IQM of normal scores has 1.195 times the variance of their mean.
    low, high = iqm_interval(scipy.stats.norm.ppf((np.arange(200) + 0.5) / 200))
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(1.195 / 200), rel=0.07)


def test_three_wins_in_a_row_are_no_certainty():
    # A share of 0.4 gives three in a row in 6% of all sweeps.
    (low,), (high,) = profile_interval([1, 2, 3], [0])
    assert (low < 0.4, high) == (True, 1)
    low, high = bootstrap_interval(probability_of_improvement, [4, 5, 6], [1, 2, 3])
    assert (low < 0.4, high) == (True, 1)


def test_one_run_has_no_interval():
    assert np.isnan(iqm_interval([1])).all()
    assert np.isnan(bootstrap_interval(probability_of_improvement, [2.0, 3.0], [1.0])).all()
    profile = bootstrap_interval(lambda x: performance_profile(x, [0, 1, 2]), [[1.0, 2.0]])
    np.testing.assert_array_equal(profile, np.full((2, 3), np.nan))


def test_resampling_keeps_each_tasks_share():
    assert iqm_interval([[0, 10]] * 4) == (5, 5)
    assert bootstrap_interval(lambda x, y: x.mean() - y.mean(), [[0, 10]] * 4, [[4, 4]] * 3) == (
        1,
        1,
    )


def test_improvement_counts_ties_as_half_and_averages_tasks():
    assert probability_of_improvement([1, 2, 3], [2, 2]) == 0.5
    assert probability_of_improvement(SCORES, [[2, 0]]) == (1.5 / 4 + 1) / 2


def test_the_profile_is_the_share_above_each_threshold():
    np.testing.assert_array_equal(performance_profile(SCORES, [0, 3, 1000]), [7 / 8, 4 / 8, 0])
    (line,) = plots.performance_profiles({"a": SCORES}, [0, 3]).lines
    np.testing.assert_array_equal(line.get_ydata(), [7 / 8, 4 / 8])


@given(runs, runs)
def test_bounds_and_symmetry(first, second):
    low, high = iqm_interval(first)
    assert low <= iqm(first) <= high
    both = probability_of_improvement(first, second) + probability_of_improvement(second, first)
    assert both == pytest.approx(1)


def test_nan_is_refused_rather_than_sorted_to_the_top():
    with pytest.raises(ValueError, match="NaN"):
        iqm([1, 2, 3, np.nan])
