"""Measure a run on several CPU devices: `python -m benchmarks.spreading [NAME ...]`."""

import os
import subprocess
import sys
import time
from statistics import median

import jax

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.collectives import collectives
from benchmarks.machine import hardware
from jrl.networks import MLPEncoderConfig

WIDE = MLPEncoderConfig(hidden_layer_dims=(256, 256))
LARGE = jrl.PPO(encoder=WIDE, num_envs=1_024, n_steps=64, batch_size=8_192)
ROUNDS = 6
# Assumed for 8 and for 256 devices: a collective's latency, and bytes a second.
LINKS = (10e-6, 100e9), (50e-6, 10e9)
# Each has its env, and the optimizer steps of a round.
COUNTED = {
    "The large PPO": (LARGE, "CartPole-v1", 32),
    "PPO": (jrl.PPO(), "CartPole-v1", 32),
    "DQN": (jrl.DQN(), "CartPole-v1", 1),
    "DQN with priorities": (jrl.DQN(prioritized_replay=True), "CartPole-v1", 1),
    "SAC": (jrl.SAC(), "Pendulum-v1", 2),
    "MADDPG": (jrl.MADDPG(), "mpe/simple_spread", 2),
    "AlphaZero": (zero := jrl.AlphaZero(), "pgx/tic_tac_toe", zero.gradient_steps),
    "Agent": (jrl.Agent(), "Pendulum-v1", 32),
}


def seconds_of_a_round(devices):
    options = {"key": jax.random.key(0), "evaluations": 1, "eval_episodes": 1, "progress": False}
    options |= {"devices": devices} if devices > 1 else {}
    size = LARGE.num_envs * LARGE.n_steps
    jrl.train(LARGE, "CartPole-v1", steps=size, **options)
    began = time.perf_counter()
    jrl.train(LARGE, "CartPole-v1", steps=ROUNDS * size, **options)
    return (time.perf_counter() - began) / ROUNDS


def speed():
    def timed(devices, cores):
        code = f"from benchmarks.spreading import *; print(seconds_of_a_round({devices}))"
        line = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-c", code]
        env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        return float(subprocess.run(line, env=env, capture_output=True, check=True).stdout)

    cores = sorted(os.sched_getaffinity(0))[:2]
    turns = [(timed(1, cores[:1]), timed(2, cores)) for _ in range(3)]
    each = [f"{median(x):.2f} s" for x in zip(*turns, strict=True)]
    return [[*each, f"{median(one / two for one, two in turns):.2f}", hardware()]]


def traffic():
    found = {k: (steps, *collectives(algo, env, 4)) for k, (algo, env, steps) in COUNTED.items()}
    return [[k, *(f"{x:,}" for x in row), *modelled(*row[1:])] for k, row in found.items()]


def modelled(count, size):
    return [f"{1e3 * (count * latency + 2 * size / rate):.2f} ms" for latency, rate in LINKS]


def main():
    jax.config.update("jax_num_cpu_devices", 4)
    parts = {
        "speed": (speed, ["A round on one core", "On two devices", "Ratio", "Machine"]),
        "traffic": (
            traffic,
            [
                "A round of",
                "Optimizer steps",
                "Collectives",
                "Bytes",
                "Model: on 8",
                "Model: on 256",
            ],
        ),
    }
    for name in choose(__doc__, parts).names:
        report.write_table("devices.md", name, parts[name][1], parts[name][0]())


if __name__ == "__main__":
    main()
