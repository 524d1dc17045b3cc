"""The collectives in one round of a run on several devices, read from its compiled program."""

import functools
import math
import re
from typing import NamedTuple

import jax
import numpy as np

from jrl.core import mesh
from jrl.core.inputs import strong_types
from jrl.envs.with_data import attached
from jrl.regimes.parts.loop import Rounds
from jrl.training import course, stages
from jrl.training.task import make_task

_COLLECTIVE = re.compile(
    r"= (.*?) (?:all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)


class Traffic(NamedTuple):
    """`bytes` are those of the collectives' results on one device."""

    count: int = 0
    bytes: int = 0


def collectives(algo, env, devices):
    """Return the traffic of a round that learns. A branch counts as if it were taken."""
    inputs = *strong_types((algo, attached(make_task([algo], env)))), jax.random.key(0)
    advance = functools.partial(course.advance, mesh=mesh.mesh_of(jax.devices()[:devices]))
    lowered = jax.jit(advance).lower(
        inputs, stages.loop_shapes(*inputs), Rounds(*np.int32([0] * 3))
    )
    text = lowered.compile().as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?(%\S+) .*\{\n((?:  .*\n)*)", text, re.MULTILINE))

    def traffic(name):
        total = np.zeros(2, int)
        for line in bodies[name].splitlines():
            if found := _COLLECTIVE.search(line):
                total += 1, _bytes(found[1])
            turns = re.search(r'known_trip_count":\{"n":"(\d+)', line)
            called = re.findall(
                r"(?:body=|calls=|computations?=\{?)((?:%[\w.-]+(?:, (?=%))?)+)", line
            )
            for each in re.findall(r"%[\w.-]+", " ".join(called)):
                total += traffic(each) * (int(turns[1]) if turns else 1)
        return total

    # The loops over rounds are outermost, and that which only fills replay has less traffic.
    loops = re.findall(r"body=(%[\w.-]+)", bodies[re.search(r"ENTRY (%\S+)", text)[1]])
    return Traffic(*max(traffic(name).tolist() for name in loops))


def _bytes(shapes):
    found = re.findall(r"(pred|[a-z]+(\d+))\[([\d,]*)\]", shapes)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", x))) for _, bits, x in found
    )
