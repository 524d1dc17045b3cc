import json

import jax
import pytest

import jrl
from jrl.presets import PRESETS
from jrl.training.task import make_task
from tests.helpers import ROOT

SCORED = json.loads((ROOT / "docs" / "data" / "results.json").read_text())


def is_heavy(name):
    return "/" in name and "mpe/" not in name


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.long] * is_heavy(x)) for x in SCORED]
)
@jax.numpy_rank_promotion("allow")
def test_a_scored_preset_is_found_fits_its_env_and_has_the_steps_of_its_score(name):
    algorithm, _, env, *discrete = name.split()
    changes = {"continuous_actions": False} if discrete else {}
    algo, steps = jrl.preset(algorithm.upper(), env.lower(), **changes)
    algo.check_spec(make_task([algo], jrl.make(env, **changes)).spec)
    assert (type(algo).__name__.lower(), steps) == (algorithm, SCORED[name]["step"][-1])


def test_every_preset_is_scored():
    assert set(map(str, PRESETS)) == set(SCORED)


def test_a_presets_settings_reach_the_algorithm():
    expected = jrl.MADDPG(gamma=1.0, logit_penalty=0.03, linear_lr_decay=True)
    assert jrl.preset("maddpg", "kuhn_poker") == (expected, 200_000)


def test_a_missing_preset_gives_the_list():
    with pytest.raises(ValueError, match=r"no preset for sac on Acrobot-v1.*dqn on Acrobot-v1; "):
        jrl.preset("sac", "acrobot-v1")
