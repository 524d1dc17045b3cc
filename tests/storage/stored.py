"""What the tests of each release's stored work share."""

import shutil

import numpy as np


def assert_behaves_by(behaviour, run, recorded):
    """`behaviour` is that of the script which wrote the run."""
    found = behaviour(run)
    for name, values in recorded.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-3, atol=1e-5, err_msg=name)


def copied(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / folder.name)
