"""What is said of an env once holds wherever it is made again."""

import gymnasium
import jax
import numpy as np
import pytest

import jrl
from jrl import presets
from jrl.cli.setup import Line, read_pair
from jrl.experiments.bookkeeping import record
from jrl.experiments.bookkeeping.named import task_of
from jrl.experiments.planning.design import Design
from jrl.spaces.readings import channels_first
from jrl.storage import records
from jrl.storage.description import describe, difference
from jrl.storage.rebuilding import rebuild
from tests.helpers import small_dqn
from tests.storage.own_hosts import Pair, Walk

pytestmark = pytest.mark.filterwarnings("error:The run")


def pair(cooperative=False):
    env = Pair()
    env.metadata = {"name": f"pair-{cooperative}"}
    return env


def walk(cooperative=False):
    env = Walk()
    env.metadata = {"name": f"walk-{cooperative}"}
    return env


@pytest.mark.parametrize("function", [Pair, pair])
def test_cooperative_is_stored(function):
    made = jrl.make(function, cooperative=True)
    stored = describe(jrl.VDN(), made)
    again = rebuild(stored, {"env": function})[1]
    assert again.spec.cooperative
    assert again.name == made.name
    with pytest.warns(UserWarning, match="env_cooperative is True there and False here"):
        assert rebuild(stored, {"env": jrl.make(function)})[1].spec.cooperative


def test_another_word_on_cooperative_is_another_setting():
    stored = describe(jrl.VDN(), jrl.make(Pair, cooperative=True))
    assert "env_cooperative" in difference(stored, jrl.VDN(), jrl.make(Pair), digests=False)


def test_a_function_that_takes_cooperative_gets_it():
    assert jrl.make(pair, cooperative=True).name == "pair-True"
    assert jrl.make(jrl.make(pair), cooperative=True).name == "pair-True"
    assert jrl.make(walk, cooperative=True).name == "walk-True"
    assert jrl.make(lambda cooperative=True: pair(cooperative)).spec.cooperative
    with pytest.raises(ValueError, match="has one agent"):
        jrl.make(Walk, cooperative=True)


def test_cooperative_is_a_flag():
    line = Line([], ["--env_cooperative"], {})
    env = read_pair("vdn", f"{__name__}:pair", line, True, None).env
    assert (env.name, env.spec.cooperative) == ("pair-True", True)


class Screen(Walk):
    observation_space = gymnasium.spaces.Box(0, 1, (4, 6, 7))
    channels_first = True

    def _place(self):
        self.place = [0]
        return np.zeros((4, 6, 7), np.float32)


@pytest.mark.parametrize(
    "function",
    [
        Screen,
        lambda: gymnasium.wrappers.TimeLimit(Screen(), 3),
        lambda: gymnasium.vector.SyncVectorEnv([Screen] * 2),
    ],
)
def test_a_python_env_says_where_its_channels_are(function):
    assert channels_first(jrl.make(function).spec.observation)


def test_a_presets_keywords_hold_unless_the_user_or_stored_work_has_others(tmp_path, monkeypatch):
    def sea(**keywords):
        return jrl.make("DeepSea-bsuite", **keywords)

    preset = presets.PRESETS[0]._replace(algorithm="dqn", env=sea().name, keywords={"size": 5})
    monkeypatch.setattr(presets, "PRESETS", [preset])
    assert task_of(["dqn"], sea(), tmp_path).spec.observation.shape == (5, 5)
    assert task_of(["dqn"], sea(size=3)).spec.observation.shape == (3, 3)
    assert task_of([], sea()).spec.observation.shape == (8, 8)
    monkeypatch.setattr(record, "fingerprint", lambda design: {})
    (tmp_path / "checkpoints" / f"{10**18}-point0-seed0").mkdir(parents=True)
    for begun in 4, 8:
        design = Design.create(small_dqn(), sea(size=begun), None, 1, 100, 1, 1)
        records.write(tmp_path / "sweep.json", record.create(design))
        assert task_of(["dqn"], sea(), tmp_path).spec.observation.shape == (begun, begun)


def test_gymnasiums_spaces_serve_in_a_spec():
    spaces = gymnasium.spaces
    seen = spaces.Dict({"a": spaces.Box(0, 255, (2,), np.uint8), "b": spaces.MultiBinary(3)})
    spec = jrl.Spec(seen, spaces.Discrete(3, start=1))
    assert str(spec.action) == "Discrete(3, start=1)"
    assert {k: str(x) for k, x in spec.observation.items()} == {
        "a": "Box(0, 255, (2,), uint8)",
        "b": "Box(0, 1, (3,), int8)",
    }
    assert jrl.spaces.zeros(spaces.Discrete(3, start=1), 2).tolist() == [1, 1]


def test_random_actions_without_bounds_are_drawn_as_in_gymnasium(key):
    low, high = np.float32([[-1, 2, -np.inf, -np.inf], [3, np.inf, 5, np.inf]])
    box = jrl.spaces.Box(low, high, (4,))
    drawn = jax.jit(jrl.Spec.random_action)(jrl.Spec(box, box), key, np.zeros((20_000, 4)))
    np.testing.assert_allclose(drawn.mean(0), [1, 3, 4, 0], atol=0.05)
    np.testing.assert_allclose(drawn.std(0), [4 / 12**0.5, 1, 1, 1], atol=0.05)
    uniform = jax.random.uniform(key, (20_000, 4), minval=-1, maxval=3)
    np.testing.assert_array_equal(drawn[:, 0], uniform[:, 0])


@pytest.mark.long
def test_a_state_from_a_spec_with_scalar_bounds_is_saved(tmp_path, key):
    run = jrl.train(small_dqn(), "CartPole-v1", key=key, steps=16, evaluations=1, eval_episodes=1)
    spec = jrl.Spec(jrl.spaces.Box(-5, 5, (4,)), gymnasium.spaces.Discrete(2))
    state = run.algo.init(key, spec, 16)
    jrl.save(tmp_path, run.replace(state=state))
    assert jrl.load(tmp_path).state.spec.observation.high.tolist() == [5] * 4
