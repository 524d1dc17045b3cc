from functools import partial

import flax.linen as nn
import gymnax
import optax
import pytest

from jrl.core.compile_keys import Static
from jrl.core.copying import snapshot

DECAY = 0.1


def reads_a_global(rate):
    return optax.adamw(rate, weight_decay=DECAY)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: gymnax.make("Catch-bsuite", rows=n)[0],
        lambda n: gymnax.make("FourRooms-misc", goal_fixed=[n, 1])[0],
        lambda n: partial(optax.adamw, weight_decay=n),
        lambda n: optax.adam(n),
        lambda n: nn.initializers.orthogonal(n),
        lambda n: nn.Sequential([nn.Dense(n), nn.relu]),
    ],
)
def test_equal_content_is_equal_and_other_content_is_not(build):
    assert Static(build(3)) == Static(build(3))
    assert hash(Static(build(3))) == hash(Static(build(3)))
    assert Static(build(3)) != Static(build(4))


def test_an_edited_global_is_a_new_program(monkeypatch):
    before = Static(reads_a_global)
    monkeypatch.setitem(reads_a_global.__globals__, "DECAY", 0.2)
    assert Static(reads_a_global) != before


class Wrapper:
    def __init__(self, inner):
        self.inner, self.itself = inner, self

    def __getattr__(self, name):
        return getattr(self.inner, name)


def test_a_snapshot_is_safe_from_later_edits_through_wrappers_and_cycles():
    original = Wrapper(Wrapper({"walls": [1]}))
    copy = snapshot(original)
    assert Static(copy) == Static(original)
    original.get("walls").append(2)
    assert copy.get("walls") == [1]
    assert copy.itself is copy
