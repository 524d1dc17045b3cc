"""Steps that cross to a worker, by the host's hand or by a compiled loop's, are the same steps."""

import contextlib
import os
import random
import signal
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl import wrappers
from jrl.hosted.worker import Worker
from jrl.spaces import zeros
from jrl.training.relay import calling, exchange, line
from jrl.training.relay.exchange import Exchange, Request, open_here
from tests.helpers import assert_close, assert_same, small, small_dqn, small_on_policy, sweep
from tests.host_envs import Counter, Drawn, Leaving, Parts

SHORT = {"steps": 400, "evaluations": 2, "eval_episodes": 3}


@pytest.fixture(scope="module")
def worker():
    with contextlib.closing(Worker()) as worker:
        yield worker


def opened(env, opener, key, count=3):
    each = Exchange(jrl.make(env), count, opener, key)
    each.reset(key)
    return contextlib.closing(each)


@pytest.mark.parametrize("make", [Drawn, Parts, Leaving])
def test_pools_that_share_a_worker_each_give_the_steps_of_one_here(make, worker, key):
    env, other, before = jrl.make(make), jax.random.fold_in(key, 1), random.getstate()
    actions = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), zeros(env.spec.action, 3))
    actives = np.array([[1, 1, 1], [1, 1, 1], [0, 1, 0], [0, 1, 0], [1, 1, 1]], bool)

    def steps(opener):
        with opened(env, opener, key) as first, opened(env, opener, other) as second:
            return [x.pool.step(actions, each) for each in actives for x in (first, second, first)]

    assert_same(steps(worker.open), steps(open_here))
    assert random.getstate() == before


def counted(each, steps, until=np.inf):
    """Return the sum of the rewards that one compiled loop takes in, and their number."""

    def take(value, outcome):
        return value[0] + outcome.reward.sum(), value[1] + 1

    def asking(value):
        ones = jnp.ones(each.count, jnp.int32)
        return Request(None, [ones], ones), value[1] < steps, True

    def loop(number, first):
        return line.fetching(number, [(lambda _: True, take)], asking, (0.0, 0), first)

    first = each.pool.step(np.ones(each.count, np.int32), np.ones(each.count, bool))
    with each.line.open(until):
        return tuple(x.item() for x in jax.jit(loop)(each.line.number, first))


@pytest.mark.cpu
def test_a_loop_fetches_what_is_wanted_and_nothing_after_its_time_or_from_envs_here(worker, key):
    with opened(Counter, worker.open, key) as there, opened(Counter, open_here, key) as here:
        assert counted(there, 20) == (60, 20)
        assert counted(there, 20, until=time.monotonic()) == (3, 1)
        assert counted(here, 20) == (3, 1)


@pytest.mark.cpu
def test_an_envs_error_ends_the_loop_and_comes_with_its_traceback(worker, key, tmp_path):
    (tmp_path / "trap").touch()
    with opened(jrl.make(Counter, trap=str(tmp_path / "trap")), worker.open, key) as each:
        with pytest.raises(ZeroDivisionError, match="own fault") as raised:
            counted(each, 100)
        assert "host_envs.py" in raised.value.__notes__[0]


@pytest.mark.cpu
def test_a_worker_that_is_killed_in_mid_step_is_noticed(key):
    with contextlib.closing(Worker()) as worker, opened(Counter, worker.open, key) as each:
        send = worker.send

        def send_to_a_stopped_process(*message):
            os.kill(worker._process.pid, signal.SIGSTOP)
            threading.Timer(2 * line.MOMENT_SECONDS, worker.kill).start()
            worker.send = send
            send(*message)

        def send_one(*message):
            worker.send = send_to_a_stopped_process
            send(*message)

        worker.send = send_one
        with pytest.raises(ChildProcessError, match="signal SIGKILL"):
            counted(each, 100)


@pytest.mark.cpu
def test_a_run_is_the_same_here_in_a_worker_and_with_answers_that_come_late(key, monkeypatch):
    alone, answers = jrl.train(small_dqn(), Counter, key=key, **SHORT), iter(range(10**6))
    replied = Worker.has_replied
    monkeypatch.setattr(Worker, "has_replied", lambda *x: next(answers) % 7 and replied(*x))
    swept = sweep(env=Counter, seeds=1, **SHORT).run()
    assert next(answers) > 90
    assert_same(
        (swept.state, swept.replay, swept.history), (alone.state, alone.replay, alone.history)
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("algo", "env"),
    [
        (small(jrl.SAC), "gymnasium/Pendulum-v1"),
        (small_dqn(train_freq=3), Counter),
        (small_on_policy(), Parts),
    ],
)
def test_a_loop_learns_what_single_steps_do(algo, env, key, monkeypatch):
    options = SHORT | {"steps": 130}
    swept = sweep(algo, env, seeds=1, **options).run()
    assert_same(swept.state, jrl.train(algo, env, key=key, **options).state)
    monkeypatch.setattr(exchange, "line_to", lambda pool: None)
    single = sweep(algo, env, seeds=1, **options).run()
    assert_close((swept.state, swept.collector), (single.state, single.collector), atol=1e-4)


@pytest.mark.long
def test_repeated_actions_are_the_same_in_a_worker(key):
    env = wrappers.repeat_action(Counter, 2)
    swept = sweep(env=env, seeds=1, **SHORT).run()
    assert_same(swept.replay, jrl.train(small_dqn(), env, key=key, **SHORT).replay)


def test_a_target_that_xla_refuses_is_reported_and_never_called(monkeypatch):
    monkeypatch.setattr(calling, "_VERSION", (99, 0))
    called = []
    assert not calling.register("jrl_of_another_version", lambda *x: called.append(x))
    assert not called


@pytest.mark.parametrize("env", ["gymnasium/Pendulum-v1", "gymnasium/Blackjack-v1", Drawn, Leaving])
def test_envs_that_are_made_apart_share_their_programs(env):
    assert jax.tree.structure(jrl.make(env)) == jax.tree.structure(jrl.make(env))
