"""Check jrl on this machine's GPU or TPU, and add it to docs/accelerators.md: `make check-device`.

It ends with an error if an update differs from the CPU's or a score is missed.
"""

import subprocess
import sys
import time

import jax
import numpy as np

import jrl
from benchmarks import report
from benchmarks.machine import hardware
from benchmarks.scores import metric_of, with_interval
from benchmarks.worker import Worker
from benchmarks.workloads import WORKLOADS, updates
from jrl.experiments.statistics import iqm
from jrl.regimes.parts.collector import Collector, policy_of

MEMORY = jrl.networks.RecurrentEncoderConfig(hidden_dim=32)
FAMILIES = {
    "DQN on pictures": (jrl.DQN(), "Breakout-MinAtar"),
    "Rainbow": (jrl.Rainbow(), "CartPole-v1"),
    "PQN": (jrl.PQN(), "CartPole-v1"),
    "PPO with memory": (jrl.PPO(encoder=MEMORY, n_steps=16), "Pendulum-v1"),
    "SAC": (jrl.SAC(), "Pendulum-v1"),
    "MADDPG": (jrl.MADDPG(learning_starts=1_000), "mpe/simple_spread"),
    "MAPPO": (jrl.MAPPO(), "mpe/simple_spread"),
    "QMIX": (jrl.QMIX(), "mpe/simple_spread"),
}
TOLERANCE = 1e-2
SCORES = {("dqn", "CartPole-v1"): 475, ("maddpg", "mpe/simple_speaker_listener"): -16}
# Presets that take a CPU minutes for each seed. An accelerator trains 16 seeds of each.
LONG = [
    ("pqn", "Breakout-MinAtar"),
    ("mappo", "smax/3m"),
    ("mmd", "leduc_poker"),
    ("pqn", "SpaceInvaders-MinAtar"),
]


def update_error(algo, env):
    """Return how far the device's step is from the CPU's on one batch, as a share of its length."""
    # Adam's first step is the gradient's sign, which would hide an error and magnify rounding.
    algo, cpu, key = algo.replace(optimizer="sgd"), jax.devices("cpu")[0], jax.random.key(0)
    env = jrl.make(env, **{"continuous_actions": False} if isinstance(algo, jrl.QMIX) else {})

    def step(device):
        with jax.default_matmul_precision("highest"):
            after, _ = algo.update(*jax.device_put((key, state, batch), device))
        return floats(after) - floats(state)

    def floats(state):
        return np.concatenate([np.ravel(x) for x in jrl.tree.by_path(state, "params").values()])

    with jax.default_device(cpu):
        state, batch = first_batch(algo, env, key)
    expected = step(cpu)
    return float(np.linalg.norm(step(jax.devices()[0]) - expected) / np.linalg.norm(expected))


def first_batch(algo, env, key):
    """Return a fresh state, and some of its play as one batch to learn from."""
    state = algo.init(key, env.spec, 1_000)
    policy, length = policy_of(algo, state, explore=True), getattr(algo, "window", 16)

    def play():
        collector, keys = Collector.create(key, env, policy, 32), jax.random.split(key, length)
        steps = jax.lax.scan(lambda now, key: now.step(key, env, policy)[:2], collector, keys)[1]
        return jax.tree.map(lambda x: x.swapaxes(0, 1), steps)

    return state, jax.jit(play)()


def scores(algorithm, env, seeds):
    (algo, steps), env = jrl.preset(algorithm, env), jrl.make(env)
    options = {"steps": steps, "seeds": seeds, "evaluations": 1, "eval_episodes": 200}
    return jrl.sweep(algo, env, **options).scores(metric_of(algo, env)).values[:, -1]


def update_rate(contender, seeds):
    """Return the updates that workload A makes in a second. A process at a time has the device."""
    workload = WORKLOADS["A"] | {"seeds": seeds, "steps": 11_000}
    worker = Worker(contender, "A", workload)
    seconds = [worker.run() for _ in range(2)]
    worker.close()
    return updates(workload) / seconds[-1]


def publish(devices):
    rows = [[name, *row] for name, measured in devices.items() for row in measured]
    report.write_table("accelerators.md", "devices", ["Device", "Check", "Result"], rows)


def main():
    # Asked of another process, since this one would hold on to the device.
    ask = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    small = subprocess.check_output(ask, text=True).strip() == "cpu"
    rows, failed = [], []
    for seeds in (1, 8) if small else (1, 16, 256, 4_096):
        ours, theirs = (update_rate(each, seeds) for each in ("jrl", "rejax"))
        result = f"{ours:,.0f} updates a second, {ours / theirs:.1f} times rejax's"
        rows.append([f"Workload A with {seeds:,} seed" + "s" * (seeds > 1), result])
    errors = {name: update_error(*pair) for name, pair in FAMILIES.items()}
    failed += [name for name, error in errors.items() if not error < TOLERANCE]
    rows.append(
        [
            f"Largest difference of {len(errors)} updates from the CPU's",
            f"{np.max([*errors.values()]):.0e}",
        ]
    )
    for (algorithm, env), target in SCORES.items():
        reached = iqm(scores(algorithm, env, range(8, 12 if small else 40)))
        failed += [f"{algorithm} on {env}"] * (not reached >= target)
        rows.append([f"IQM of {algorithm} on {env}", f"{reached:.1f}, for a target of {target}"])
    publish(report.record("devices", {hardware(): rows}))
    for algorithm, env in () if small else LONG:
        began, reached = time.perf_counter(), with_interval(scores(algorithm, env, range(100, 116)))
        result = f"{reached} in {time.perf_counter() - began:.0f} s"
        rows.append([f"IQM of {algorithm} on {env}", result])
        publish(report.record("devices", {hardware(): rows}))
    if failed:
        sys.exit(f"These failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    main()
