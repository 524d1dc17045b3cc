"""Train from the zoo's files here and in Stable-Baselines3: `python -m benchmarks.zoo`."""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import optax
from matplotlib import pyplot

import jrl
from benchmarks import report
from benchmarks.worker import ROOT, python_for
from jrl.training.plan import Plan

# The env, the steps if they are not the file's, and the seeds of Stable-Baselines3.
TASKS = {
    "dqn": ("CartPole-v1", None, 3),
    "a2c": ("CartPole-v1", 100_000, 4),
    "ppo": ("Pendulum-v1", None, 3),
    "sac": ("Pendulum-v1", 5_000, 3),
}
LIBRARIES = {"jrl": "jrl", "sb3": "Stable-Baselines3"}
SEEDS, POINTS, EPISODES = 8, 10, 10
_FILES = "import importlib.util as u; print(u.find_spec('rl_zoo3').submodule_search_locations[0])"


def with_jrl(algo, env, steps):
    def counted(rate):
        """Not every optimizer counts its steps."""
        return optax.chain(algo.optimizer(rate), optax.scale_by_schedule(lambda _: 1.0))

    options = {"seeds": SEEDS, "evaluations": POINTS, "eval_episodes": EPISODES, "progress": False}
    results = jrl.sweep(algo.replace(optimizer=counted), env, steps=steps, **options)
    runs = []
    for run in map(results.run, range(SEEDS)):
        learner = run.state.team.critic if hasattr(run.state, "team") else run.state.learner
        updates, returns = int(learner.opt_state[-1][-1].count), run.history["eval_return"].tolist()
        runs.append({"updates": updates, "steps": int(run.steps), "returns": returns})
    return runs


def measure(name, library, python):
    env, steps, seeds = TASKS[name]
    folder = Path(subprocess.check_output([python, "-c", _FILES], text=True).strip())
    algo, own = found = jrl.from_zoo(name, env, folder / "hyperparams" / f"{name}.yml")
    steps = steps or own
    marks = Plan.create(algo, steps, POINTS).steps
    if library == "jrl":
        runs = with_jrl(algo, found.env, steps)
    else:
        task = {"algorithm": name, "env": env, "steps": steps, "marks": marks, "episodes": EPISODES}
        command = [python, "-m", "benchmarks.contenders.with_zoo", json.dumps(task), str(seeds)]
        runs = json.loads(subprocess.check_output(command, cwd=ROOT))
    returns = np.round([run["returns"] for run in runs], 1).tolist()
    counts = {key: sorted({run[key] for run in runs}) for key in ("steps", "updates")}
    return counts | {"marks": marks, "returns": returns}


def publish(measured):
    def spread(scores):
        return f"{scores.mean():,.0f} ({scores.min():,.0f} to {scores.max():,.0f})"

    figure, axes = pyplot.subplots(1, len(TASKS), figsize=(12, 2.9), layout="constrained")
    rows = []
    for ax, (name, (env, *_)) in zip(axes, TASKS.items(), strict=True):
        ax.set(title=(title := f"{name.upper()}, {env}"), xlabel="Thousands of steps")
        ax.spines[["top", "right"]].set_visible(False)
        for index, (library, label) in enumerate(LIBRARIES.items()):
            if (found := measured.get(f"{name} {library}")) is None:
                continue
            returns, x = np.array(found["returns"]), np.array(found["marks"]) / 1000
            counts = (", ".join(f"{n:,}" for n in found[key]) for key in ("steps", "updates"))
            scores = spread(returns.mean(axis=1)), spread(returns[:, -1])
            rows.append([title, label, len(returns), *counts, *scores])
            ax.plot(x, returns.T, color=f"C{index}", alpha=0.25, linewidth=0.7)
            ax.plot(x, returns.mean(axis=0), color=f"C{index}", linewidth=2, label=label)
    axes[0].set_ylabel("Greedy return")
    axes[-1].legend(frameon=False)
    header = "Task", "Library", "Seeds", "Steps", "Updates", "Mean of the curve", "Last return"
    report.write_table("switching.md", "zoo", header, rows)
    report.save_figure(figure, "zoo")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    parser.add_argument("--libraries", nargs="*", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--python", help="an interpreter with rl_zoo3. Left out, one is installed")
    args = parser.parse_args()
    python = args.python or python_for("zoo")
    for name in args.tasks:
        for library in args.libraries:
            report.record("zoo", {f"{name} {library}": measure(name, library, python)})
    publish(report.record("zoo", {}))


if __name__ == "__main__":
    main()
