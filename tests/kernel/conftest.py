import os
from unittest import mock

import jax
import pytest

from jrl import kernel


@pytest.fixture(scope="module")
def built_kernel():
    """Fail where the kernel was not built. On a CPU with no fast set, use the portable one."""
    if jax.default_backend() != "cpu":
        pytest.skip("The kernel is for CPUs.")
    with mock.patch.dict(os.environ, JRL_KERNEL=kernel.status().instructions or "portable"):
        assert kernel.status().instructions, str(kernel.status())
        yield
