"""What Gymnasium keeps in its spaces says nothing of the env, and changes with its version."""

import gymnasium
import pytest

import jrl
from jrl.core.identity import digest
from jrl.envs.mailbox import HostSource
from jrl.storage.migrations.envs import as_stored
from tests.storage.own_hosts import Pair, Walk
from tests.storage.write_release_0_2 import DQN

pytestmark = pytest.mark.filterwarnings("error:The run")


@pytest.mark.parametrize("nested", [False, True])
def test_printing_a_space_makes_no_other_env(nested):
    class Shown(Walk):
        box = gymnasium.spaces.Box(0, 200, (1,))
        observation_space = gymnasium.spaces.Dict(place=box) if nested else box

        def _place(self):
            return {"place": super()._place()} if nested else super()._place()

    before = digest(jrl.make(Shown).source)
    assert "200" in repr(Shown.observation_space)
    assert digest(jrl.make(Shown).source) == before


def test_a_run_whose_digest_shows_the_text_meets_the_same_env(tmp_path, key, monkeypatch):
    plain = digest(jrl.make(Walk).source)
    with monkeypatch.context() as patch:
        patch.setattr(HostSource, "printed", (True, False))
        run = jrl.train(DQN, Walk, key=key, steps=8, evaluations=1, eval_episodes=1)
        stored = digest(run.env.source)
        jrl.save(tmp_path, run)
    assert digest(jrl.load(tmp_path, env=Walk).env.source) == stored != plain


# As release 0.2 computed them under Gymnasium 1.2.0.
@pytest.mark.parametrize(("env", "noted"), [(Walk, "0d55da201267"), (Pair, "ead23834adb6")])
def test_an_env_is_known_again_after_an_upgrade_of_gymnasium(env, noted):
    known = as_stored({"literal": None, "env": {"digest": noted}}, jrl.make(env))
    assert digest(known.source) == noted
