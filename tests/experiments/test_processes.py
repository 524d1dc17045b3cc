"""Sweeps in real processes, which are killed, given several devices, or joined as hosts."""

import random
import signal
import socket
import subprocess
import sys
import time

import pytest

import jrl
from tests.helpers import ROOT, assert_same


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch, room_for_a_process):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def start(*args):
    line = [sys.executable, "-m", "tests.experiments.sweep_process", *map(str, args)]
    return subprocess.Popen(line, cwd=ROOT)


def assert_same_sweep(directory, unbroken):
    first, second = jrl.load_results(directory), jrl.load_results(unbroken)
    assert (directory / "history0.csv").read_text() == (unbroken / "history0.csv").read_text()
    for seed in range(5):
        assert_same(first.run(seed=seed), second.run(seed=seed))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unbroken")
    assert start("dqn", directory).wait() == 0
    return directory


@pytest.mark.long
def test_a_sweep_killed_in_a_save_ends_the_same_on_three_devices(tmp_path, unbroken):
    assert start("dqn", tmp_path, "--die-in-save", 9).wait() == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/.*"))
    assert jrl.load_results(tmp_path).history["eval_return"].isnull().any()
    assert start("dqn", tmp_path, "--devices", 3).wait() == 0
    assert_same_sweep(tmp_path, unbroken)


def as_hosts(*args):
    """Return the exit statuses of two processes that share a sweep."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    hosts = [start(*args, "--host", index, port) for index in range(2)]
    try:
        return [host.wait(timeout=300) for host in hosts]
    finally:
        for host in hosts:
            host.kill()


@pytest.mark.long
def test_a_pre_empted_job_writes_a_checkpoint_and_then_ends(tmp_path):
    assert start("dqn", tmp_path, "--steps", 10**7, "--pre-empt").wait() == -signal.SIGTERM
    assert 0 < jrl.load_results(tmp_path).run(seed=0).steps < 10**7


@pytest.mark.long
def test_every_host_of_a_pre_empted_job_writes_a_checkpoint(tmp_path):
    assert 0 not in as_hosts("dqn", tmp_path, "--steps", 10**7, "--pre-empt")
    for seed in 0, 1:
        assert 0 < jrl.load_results(tmp_path).run(seed=seed).steps < 10**7


@pytest.mark.long
def test_two_processes_give_the_same_history_as_one(tmp_path, unbroken):
    assert as_hosts("dqn", tmp_path) == [0, 0]
    assert (tmp_path / "history1.csv").read_text() == (tmp_path / "history0.csv").read_text()
    assert_same_sweep(tmp_path, unbroken)


@pytest.mark.long
@pytest.mark.parametrize("case", ["dqn", "ppo"])
def test_runs_split_over_two_hosts_outlive_a_kill_and_end_as_on_one_host(case, tmp_path):
    here, there, short = tmp_path / "one", tmp_path / "two", ("--split", "--steps", 400)
    assert start(case, here, *short, "--devices", 2).wait() == 0
    assert 0 not in as_hosts(case, there, *short, "--die-in-save", 3)
    assert 0 < jrl.status(there).sweeps["."].share < 1
    assert as_hosts(case, there, *short) == [0, 0]
    assert_same_sweep(there, here)
    runs = [jrl.load(x) for x in (here / "chunks0", there / "chunks0", there / "chunks1")]
    assert_same(runs[:2], runs[1:])
    assert jrl.resume(runs[1], steps=64).steps == runs[1].steps + 64


@pytest.mark.long
def test_a_signal_to_one_host_of_a_split_run_saves_it_and_ends_both(tmp_path):
    assert 0 not in as_hosts("dqn", tmp_path, "--split", "--steps", 10**7, "--pre-empt")
    assert 0 < jrl.load_results(tmp_path).run(seed=0).steps < 10**7


@pytest.mark.long
def test_a_host_waits_for_another_longer_than_a_collective_would(tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_collective_timeout_seconds=3")
    assert as_hosts("dqn", tmp_path, "--late", 45) == [0, 0]


@pytest.mark.long
@pytest.mark.parametrize(("case", "kills"), [("dqn", 7), ("maddpg", 6), ("ppo", 7)])
def test_sweeps_killed_at_random_moments_end_bit_for_bit_the_same(tmp_path, case, kills):
    def wait_for_checkpoints(directory, process):
        while not any(directory.glob("checkpoints/*")) and process.poll() is None:
            time.sleep(0.01)
        return time.monotonic()

    unbroken, generator, steps = tmp_path / "unbroken", random.Random(0), ("--steps", 8_000)
    process = start(case, unbroken, *steps)
    began = wait_for_checkpoints(unbroken, process)
    while not (unbroken / "history0.csv").exists() and process.poll() is None:
        time.sleep(0.01)
    seconds, in_a_save = time.monotonic() - began, 0
    assert process.wait() == 0
    for directory in (tmp_path / str(kill) for kill in range(kills)):
        process = start(case, directory, *steps)
        wait_for_checkpoints(directory, process)
        time.sleep(generator.uniform(0, 0.7 * seconds))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        in_a_save += any(directory.glob("checkpoints/.*"))
        assert start(case, directory, *steps).wait() == 0
        assert_same_sweep(directory, unbroken)
    assert in_a_save
