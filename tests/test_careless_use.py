"""Input as people really give it leads to the same result as clean input."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jrl
from jrl.schedules import Clock
from jrl.testing import Choice
from tests.helpers import MEMORY, ROOT, assert_same, small, small_dqn, small_on_policy, sweep


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize(
    ("algo", "env"),
    [
        (small_dqn(noisy=True, prioritized_replay=True, distribution="categorical"), "CartPole-v1"),
        (small_dqn(encoder=MEMORY, distribution="quantile"), "Catch-bsuite"),
        (
            small_on_policy(encoder=MEMORY, normalize_observations=True, normalize_rewards=True),
            "Pendulum-v1",
        ),
        (small_on_policy(jrl.PQN, encoder=None), "Breakout-MinAtar"),
        (small(jrl.HASAC), "mpe/simple_speaker_listener"),
        (small(jrl.MATD3), "kuhn_poker"),
    ],
    ids=lambda value: type(value).__name__,
)
@jax.numpy_rank_promotion("allow")
def test_with_x64_every_loop_traces_and_networks_stay_float32(x64, algo, env):
    run = jax.eval_shape(lambda: jrl.train(algo, env, key=jax.random.key(0), steps=200))
    assert {leaf.dtype.name for leaf in jrl.tree.by_path(run.state, "params").values()} == {
        "float32"
    }


@pytest.mark.long
def test_with_x64_a_sweep_learns_and_reopens(x64, tmp_path):
    results = sweep(env=Choice(), steps=2_000, seeds=1, directory=tmp_path)
    assert results.summary()["iqm"].item() == 1
    assert_same(jrl.load_results(tmp_path, env=Choice()).run(), results.run())


def test_a_checkpoint_from_without_x64_names_that_as_the_cause(x64):
    with pytest.raises(ValueError, match="Set jax_enable_x64 as it was"):
        jrl.load(ROOT / "tests/data/format-1/pqn")


def test_numpy_scalars_text_and_a_home_path_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    algo = small_dqn(gamma=np.float64(0.9), batch_size=np.int64(32), buffer_size="5.12e2")
    options = {"steps": np.float32(400), "seeds": np.int8(3), "evaluations": 4.0}
    results = sweep(algo, " cartpole-V1", **options, directory="~/my runs")
    assert_same(results.run(seed=np.int64(2)), sweep().run(seed=2))
    assert (tmp_path / "my runs" / "sweep.json").exists()


def test_a_directory_that_cannot_be_made_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        sweep(directory=tmp_path / "file" / "runs", callback=lambda *_: pytest.fail("It trained."))


@pytest.fixture
def read_only(tmp_path):
    """A finished sweep and a saved run, in a folder that may only be read."""
    run = sweep(directory=tmp_path / "runs").run(seed=0)
    jrl.save(tmp_path / "agent", run)
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("This user ignores file modes, as root does.")
    yield tmp_path, run
    for path in paths:
        path.chmod(0o755)


def test_a_read_only_folder_opens_and_refuses_new_work_before_training(read_only):
    folder, run = read_only
    with pytest.raises(PermissionError):
        sweep(directory=folder / "new", callback=lambda *_: pytest.fail("It trained."))
    with pytest.raises(OSError, match=r"Could not write .*agent.*Permission denied"):
        jrl.save(folder / "agent", run)
    assert_same(jrl.load(folder / "agent"), run)
    assert_same(jrl.load_results(folder / "runs").run(seed=0), run)


def test_bfloat16_gradients_are_clipped_and_keep_their_dtype():
    algo = jrl.DQN(optimizer="sgd", max_grad_norm=np.float32(2.5))
    grads = {"narrow": jnp.bfloat16([3]), "wide": jnp.float32([4])}

    @jax.jit
    def step(algo):
        optimizer = algo.transform(1.0, Clock.create(1))
        return optimizer.update(grads, optimizer.init(grads))[0]

    assert {name: (x.item(), x.dtype.name) for name, x in step(algo).items()} == {
        "narrow": (-1.5, "bfloat16"),
        "wide": (-2, "float32"),
    }


def test_results_in_place_of_a_run_are_named(tmp_path, key):
    for use in jrl.evaluate, jrl.render:
        with pytest.raises(ValueError, match=r"results\.run\(seed=0\)"):
            use(sweep(), key=key)
    with pytest.raises(ValueError, match="a path and then a Run"):
        jrl.save(sweep().run(seed=0), tmp_path)


class Clashing(jrl.DQN):
    def learn(self, key, state, batch):
        return state, {"eval_return": 123.0}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda algo, state, key: algo.act(state, key, np.zeros((1, 1))), "state must come from"),
        (lambda algo, state, key: algo.update(key, state, (1, 2)), "must be a jrl.Transition"),
        (lambda algo, state, key: state.learner.move_target(500), "tau must be between 0 and 1"),
        (lambda algo, state, key: state.learner.create({}, optax.adam), "must be built"),
        (
            lambda algo, state, key: algo.network(state.spec).init(key, np.zeros((3, 5, 1))),
            "jax.vmap for a further axis",
        ),
        (lambda algo, state, key: jrl.train(Clashing(), Choice(), key=key, steps=9), "Rename"),
    ],
)
def test_a_misplaced_argument_is_named(use, message, key):
    algo = small_dqn()
    state = algo.init(key, jrl.make(Choice()).spec, steps=1)
    with pytest.raises(ValueError, match=message):
        use(algo, state, key)
