import os

import jax
import matplotlib
import pytest
from hypothesis import settings

# The tests' networks are tiny, so nearly all their time would go into optimising machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
matplotlib.use("Agg")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "highest")

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
