import numpy as np

from jrl.experiments.statistics import iqm, iqm_interval


def test_iqm_is_the_mean_of_the_middle_half():
    assert iqm([1000, 1, 2, 3, 4, 5, 6, -1000]) == 3.5


def test_one_run_has_no_interval():
    assert np.isnan(iqm_interval([3.0])).all()
