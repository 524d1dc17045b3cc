import pytest

import jrl
from jrl.algorithms.presets import PRESETS


@pytest.mark.parametrize("preset", PRESETS, ids=str)
def test_a_preset_is_found_for_its_env_and_fits_it(preset):
    algo, steps = jrl.preset(preset.algorithm.upper(), preset.make_env())
    algo.check_spec(preset.make_env().spec)
    assert (algo, steps) == (preset.build(), preset.steps)


def test_a_missing_preset_gives_the_list():
    with pytest.raises(ValueError, match=r"no preset for sac on Acrobot-v1.*dqn on Acrobot-v1; "):
        jrl.preset("sac", "acrobot-v1")
