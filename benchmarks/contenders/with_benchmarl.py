"""BenchMARL, on VMAS's simple_spread."""

import contextlib
import io
import tempfile
import warnings

import torch
from benchmarl.algorithms import MaddpgConfig, MappoConfig
from benchmarl.environments import VmasTask
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig

from benchmarks.contenders.processes import over_seeds

# It collects this many steps of each env and then updates as many times, which suits it best.
ROUND = 25


def maddpg(workload):
    settings = {
        "off_policy_n_envs_per_worker": workload["num_envs"],
        "off_policy_collected_frames_per_batch": ROUND * workload["num_envs"],
        "off_policy_n_optimizer_steps": ROUND,
        "off_policy_train_batch_size": workload["batch_size"],
        "off_policy_memory_size": workload["buffer_size"],
        "off_policy_init_random_frames": workload["learning_starts"],
        "share_policy_params": False,
    }
    return MaddpgConfig, torch.nn.ReLU, settings


def mappo(workload):
    settings = {
        "on_policy_n_envs_per_worker": workload["num_envs"],
        "on_policy_collected_frames_per_batch": workload["n_steps"] * workload["num_envs"],
        "on_policy_n_minibatch_iters": workload["n_epochs"],
        "on_policy_minibatch_size": workload["batch_size"],
        "share_policy_params": True,
    }
    return MappoConfig, torch.nn.Tanh, settings


def train(workload, seed):
    config, task = ExperimentConfig.get_from_yaml(), VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = 25
    algorithm, activation, settings = (mappo if "n_epochs" in workload else maddpg)(workload)
    settings |= {"max_n_frames": workload["steps"], "loggers": []}
    settings |= dict.fromkeys(("evaluation", "render", "create_json"), False)
    mlp = MlpConfig(workload["hidden"], torch.nn.Linear, activation)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        vars(config).update(settings, save_folder=folder)
        Experiment(task, algorithm.get_from_yaml(), mlp, seed, config).run()


def prepare(name, workload):
    return over_seeds(train, workload)
