"""The digests are those that release 0.1 gave. Stored sweeps hold them, so none may change."""

import dataclasses
from functools import partial

import numpy as np
import pytest

from jrl.core.identity import digest
from jrl.spaces import Box

DECAY = 0.1


def decayed(rate, floor=0):
    return max(rate * DECAY, floor).real


def logging(log):
    return lambda x: log.append(x)


@dataclasses.dataclass
class Rules:
    walls: tuple = (1, 2.5, "é", None, True)


class Maze:
    def __init__(self):
        self.itself, self.rules, self.by_name = self, Rules(), {"a": [len, np, Rules]}

    def step(self):
        return self.rules


CASES = {
    "function": (decayed, "eacb1e8924a1"),
    "closure": (logging([1]), "43bf7097346a"),
    "partial": (partial(decayed, 1, floor=2), "0a0ce53e0f88"),
    "cycle": (Maze(), "2f44ce58bc0a"),
    "method": (Maze().step, "8e98d4cb4bc6"),
    "array": (np.arange(3, dtype=np.int32), "bf856a15b01f"),
    "box": (Box(0, 1, (2,), np.dtype(np.uint8)), "729a23ede409"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_digest_is_the_released_one(name):
    value, released = CASES[name]
    assert digest(value) == released


def test_a_global_that_is_read_counts_and_one_that_shares_an_attributes_name_does_not(monkeypatch):
    monkeypatch.setitem(globals(), "real", 1)
    assert digest(decayed) == CASES["function"][1]
    monkeypatch.setitem(globals(), "DECAY", 0.2)
    assert digest(decayed) != CASES["function"][1]
