"""Stable-Baselines3, set up by RL Baselines3 Zoo's own code from its own files."""

import argparse
import contextlib
import json
import sys
import tempfile

import torch
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


class Curve(BaseCallback):
    """Greedy returns once learning has caught up with each of the `marks`."""

    def __init__(self, env, marks, episodes, seed):
        super().__init__()
        self.envs, self.marks = make_vec_env(env, episodes, seed=10_000 + 100 * seed), marks
        self.returns = []

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if self.model.num_timesteps >= self.marks[len(self.returns)]:
            self.returns.append(evaluate_policy(self.model, self.envs, self.envs.num_envs)[0])

    _on_training_end = _on_rollout_start


def train(algorithm, env, steps, marks, episodes, seed):
    with tempfile.TemporaryDirectory() as logs:
        options = {"n_timesteps": steps, "eval_freq": 0, "seed": seed, "verbose": 0}
        manager = ExperimentManager(argparse.Namespace(), algorithm, env, logs, **options)
        model, curve = manager.setup_experiment()[0], Curve(env, marks, episodes, seed)
        model.learn(steps, callback=curve)
    optimizer = getattr(model, "critic", model.policy).optimizer
    updates = max(int(state["step"]) for state in optimizer.state.values())
    return {"updates": updates, "steps": model.num_timesteps, "returns": curve.returns}


if __name__ == "__main__":
    torch.set_num_threads(1)
    task = json.loads(sys.argv[1])
    with contextlib.redirect_stdout(sys.stderr):
        runs = [train(**task, seed=seed) for seed in range(int(sys.argv[2]))]
    print(json.dumps(runs))
