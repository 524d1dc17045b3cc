"""What finished and interrupted sweeps keep, and what they must not reuse."""

import gymnasium
import jax
import pytest

import jrl
from jrl.cli import main
from jrl.experiments.bookkeeping import disk
from jrl.experiments.running import runner
from tests.experiments.test_resume import steps_redone
from tests.helpers import assert_same, small_dqn, sweep

SCALE = 1.0


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(runner, "REPLAY_BUDGET", 1000)


def test_a_directory_keeps_replay_of_any_size_and_memory_does_not(no_room, tmp_path, monkeypatch):
    whole, held, put = sweep(keep_replay=True).run(seed=1), [], disk.DiskStore.put

    def put_and_count(store, run, progress):
        put(store, run, progress)
        held.append(store.get(run).arrays)

    monkeypatch.setattr(disk, "UNWRITTEN_BYTES", 1000)
    monkeypatch.setattr(disk.DiskStore, "put", put_and_count)
    monkeypatch.setattr(runner.placement, "threads", lambda: 1)
    results = sweep(directory=tmp_path)
    assert len(held) >= 3
    assert not any(held)
    assert int(whole.replay.size) == 100
    assert_same(results.run(seed=1), whole)
    assert_same(jrl.load_results(tmp_path).run(seed=1), whole)


def test_a_run_that_lost_its_replay_unasked_does_not_resume_even_from_a_file(no_room, tmp_path):
    jrl.save(tmp_path, run := sweep(seeds=1).run())
    for each in run, jrl.load(tmp_path):
        with pytest.raises(ValueError, match="a directory or keep_replay=True"):
            jrl.resume(each, steps=100)


@pytest.mark.long
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_run_whose_replay_was_declined_fills_a_new_one(on_disk, tmp_path):
    run = sweep(seeds=1, keep_replay="False", directory=tmp_path if on_disk else None).run()
    assert run.replay is None
    assert int(jrl.resume(run, steps=100, evaluations=1).replay.size) == 25


def test_replay_that_is_asked_for_and_cannot_fit_is_refused(no_room, monkeypatch):
    monkeypatch.setattr(runner, "free_host_bytes", lambda: 1000)
    with pytest.raises(ValueError, match=r"keep_replay needs .* Give a directory"):
        sweep(keep_replay=True)


@pytest.mark.long
@pytest.mark.parametrize("verb", ["train", "compare"])
def test_the_command_can_decline_replay(verb, tmp_path):
    flags = "--steps 2000 --seeds 1 --evaluations 1 --no-progress --no-keep-replay --directory"
    main([verb, "dqn", "CartPole-v1", *flags.split(), str(tmp_path)])
    assert jrl.load_results(next(tmp_path.rglob("sweep.json")).parent).run().replay is None


@pytest.mark.long
def test_a_sweep_that_starts_from_a_policy_resumes_with_that_policy_playing(key):
    algo, short = small_dqn(learning_starts=400), {"evaluations": 1, "eval_episodes": 1}
    start = sweep(seeds=1).run()
    with pytest.warns(RuntimeWarning, match="before its first update"):
        swept = sweep(algo, steps=100, seeds=1, start_from=start, **short).run()
    alone = jrl.train(algo, swept.env, key=jax.random.key(0), steps=100, start_from=start, **short)
    actions = [
        jrl.resume(run, steps=100, **short).replay.contents()["steps"].action
        for run in (swept, alone)
    ]
    assert_same(*actions)


class Scaled(jrl.DQN):
    def adjust_target(self, lesson, target):
        return SCALE * target


@pytest.mark.long
def test_an_interrupted_sweep_carries_on_only_with_the_same_code(monkeypatch):
    options = {"algo": small_dqn(Scaled), "seeds": 1}
    for scale, redone in (1.0, [400]), (2.0, [100, 200, 300, 400]):
        with pytest.raises(KeyboardInterrupt):
            stop_at_300(monkeypatch, options)
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert steps_redone(**options)[1] == redone


def stop_at_300(monkeypatch, options):
    """Stop as Ctrl-C does, once the run's third point is in the store."""
    train = runner.Runner._train

    def pause(self, *how):
        self.until = 3
        train(self, *how)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(runner.Runner, "_train", pause)
        sweep(**options)


def test_too_many_copies_of_a_python_env_are_refused_at_once(key):
    algo, env = small_dqn(num_envs=1025, buffer_size=2000), lambda: gymnasium.make("CartPole-v1")
    with pytest.raises(ValueError, match=r"1,025 copies .* the limit is 1,024"):
        jrl.train(algo, env, key=key, steps=100)
    with pytest.raises(ValueError, match="the limit is 1,024"):
        sweep(algo, env)
    pairs = jrl.make(lambda: gymnasium.vector.SyncVectorEnv([env, env]))
    jrl.training.checks.check_memory(algo.replace(num_envs=2000), pairs, 1)
