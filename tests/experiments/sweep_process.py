"""A sweep in a process of its own: `python -m tests.experiments.sweep_process CASE DIRECTORY`."""

import argparse
import os
import signal
import time
from pathlib import Path

import jax
import numpy as np

import jrl
from jrl.experiments.running import runner
from jrl.experiments.running.batch import Batch
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig
from jrl.storage import archive, records

MLP = MLPEncoderConfig(hidden_layer_dims=[16])
REPLAY = {"num_envs": 4, "batch_size": 32, "buffer_size": 512, "learning_starts": 64}
CASES = {
    "dqn": (jrl.DQN(encoder=MLP, prioritized_replay=True, **REPLAY), "CartPole-v1"),
    "maddpg": (jrl.MADDPG(actor_encoder=MLP, critic_encoder=MLP, **REPLAY), "mpe/simple_spread"),
    "ppo": (
        jrl.PPO(
            encoder=RecurrentEncoderConfig(hidden_dim=8),
            num_envs=4,
            n_steps=16,
            batch_size=32,
            normalize_observations=True,
        ),
        "CartPole-v1",
    ),
}


def die_in_save(number):
    """SIGKILL this process between the arrays and the manifest of its save with that number."""
    write_json, saves = records.write, iter(range(10**9))

    def write_or_die(path, content):
        if path.name == archive.MANIFEST and next(saves) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        write_json(path, content)

    records.write = write_or_die


def pre_empt(directory, spared):
    """Never checkpoint by the clock, and SIGTERM this process once every host is training."""
    advance, runner.CHECKPOINT_SECONDS = Batch.advance, np.inf

    def advance_and_signal(batch):
        (directory / f"training{jax.process_index()}").touch()
        if len(list(directory.glob("training*"))) == jax.process_count() and not spared:
            os.kill(os.getpid(), signal.SIGTERM)
        return advance(batch)

    Batch.advance = advance_and_signal


def in_chunks(case, directory):
    """Train one run on all devices in two calls, with a checkpoint of each process's between."""
    options = {"steps": 200, "evaluations": 2, "eval_episodes": 2, "devices": jax.devices()}
    path = directory / f"chunks{jax.process_index()}"
    jrl.save(path, jrl.train(*case, key=jax.random.key(0), **options))
    jrl.save(path, jrl.resume(jrl.load(path), **options))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("case")
    parser.add_argument("directory")
    parser.add_argument("--steps", type=int, default=2_000)
    parser.add_argument("--die-in-save", type=int)
    parser.add_argument("--pre-empt", action="store_true")
    parser.add_argument("--late", type=float, nargs=1, help="seconds that the second host waits")
    parser.add_argument("--devices", type=int)
    parser.add_argument("--split", action="store_true", help="give each run all devices")
    parser.add_argument("--host", type=int, nargs=2, metavar=("INDEX", "PORT"))
    args = parser.parse_args()
    if args.devices:
        jax.config.update("jax_num_cpu_devices", args.devices)
    if args.host:
        index, address = args.host[0], f"127.0.0.1:{args.host[1]}"
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, 2, index, **options)
    # Saving at every chance puts many kills inside a save.
    runner.CHECKPOINT_SECONDS, runner.CHECKPOINT_SHARE = 0, np.inf
    die_in_save(args.die_in_save)
    if args.late and jax.process_index():
        advance = Batch.advance
        Batch.advance = lambda batch: (
            time.sleep(args.late.pop() if args.late else 0) or advance(batch)
        )
    if args.pre_empt:
        pre_empt(Path(args.directory), spared=args.split and not jax.process_index())
    options = {"steps": args.steps, "seeds": 5, "evaluations": 4, "eval_episodes": 2}
    options |= {"devices": "all"} if args.split else {}
    results = jrl.sweep(*CASES[args.case], **options, directory=args.directory, progress=False)
    results.to_csv(Path(args.directory) / f"history{jax.process_index()}.csv")
    if args.split:
        in_chunks(CASES[args.case], Path(args.directory))
    print(*(results.run(seed=seed).steps for seed in range(5)))


if __name__ == "__main__":
    main()
