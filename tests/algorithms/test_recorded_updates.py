"""Each algorithm's update on a fixed batch, against what release 0.2 made of the same batch."""

import json

import pytest

from tests.algorithms.record_updates import CASES, FILE, algorithm, outcome

RECORDED = json.loads(FILE.read_text())
QUICK = "dqn", "ppo", "sac"
# The metrics that the release did not have.
LATER = "grad_norm", "actor_outputs"
# What gives the release's method, where the default is another.
AS_THEN = {"qmix": {"least_weight": 0.0}}


@pytest.mark.parametrize(
    "case", [x if x in QUICK else pytest.param(x, marks=pytest.mark.long) for x in CASES]
)
def test_an_update_agrees_with_the_recorded_one(case):
    name, settings, team = CASES[case]
    found = outcome(algorithm(name, settings | AS_THEN.get(name, {})), team)
    found = {name: x for name, x in found.items() if not name.endswith(LATER)}
    recorded = dict(RECORDED[case])
    if name == "happo":
        # The release took its factor against the rollout's policy, and not that before the turn.
        del found["policy_loss"], recorded["policy_loss"]
    if name == "rainbow":
        # These 765 begin equal and round alike, by more than they move. Their params are compared.
        scales = "learner/target_params/params/head/kernel_scale"
        del found[scales], recorded[scales]
    assert found == pytest.approx(recorded, rel=2e-3, abs=2e-6)
