"""Measure `jrl.Agent()` for docs/agent.md: `python -m benchmarks.agent [NAME ...]`.

An interrupted call carries on from runs/agent. Delete that folder to measure changed code.
"""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jrl
from benchmarks import report
from benchmarks.agent_variants import ABLATIONS, IN_FULL, PARTS
from benchmarks.arguments import choose
from benchmarks.scores import rounded, with_interval
from jrl.core.files import write_text
from jrl.experiments.bookkeeping import studies
from jrl.experiments.running.placement import cores

RUNS = Path(__file__).parent.parent / "runs" / "agent"


class Task(NamedTuple):
    env: str
    steps: int
    seeds: int
    episodes: int
    unit: float = 1
    # No setting was chosen on this seed or those after it.
    first_seed: int = 5_000

    def make(self):
        if (unit := self.unit) == 1:
            return jrl.make(self.env)
        scaled = jrl.wrappers.map_observation(self.env, lambda obs: unit * obs)
        return jrl.wrappers.map_reward(scaled, lambda reward: unit * reward)


TASKS = {
    "CartPole": Task("CartPole-v1", 30_000, 8, 200),
    "Acrobot": Task("Acrobot-v1", 50_000, 8, 200),
    **{
        f"Pendulum{times}": Task("Pendulum-v1", 6_000, 8, 200, unit, first_seed=1_000)
        for times, unit in {"": 1, "*1000": 1e3, "/1000": 1e-3}.items()
    },
    "LunarLander": Task("gymnasium/LunarLander-v3", 100_000, 4, 32),
    "Breakout": Task("Breakout-MinAtar", 500_000, 4, 32),
    **{
        name: Task(f"gymnasium/{name}-v5", 100_000, 4, 8, first_seed=3_000)
        for name in ("HalfCheetah", "Hopper", "Walker2d")
    },
}


def options_of(task):
    seeds = range(task.first_seed, task.first_seed + task.seeds)
    return {"steps": task.steps, "seeds": seeds, "evaluations": 5, "eval_episodes": task.episodes}


def measure(name):
    """Its sweeps lie where `beside_others` finds them."""
    task, folder = TASKS[name], studies.place(RUNS, "Agent", name)
    folder.mkdir(parents=True, exist_ok=True)
    clock = folder / "seconds.txt"
    began = time.monotonic() - (float(clock.read_text()) if clock.exists() else 0)

    def note_time(labels, point):
        write_text(clock, str(time.monotonic() - began))

    kept = {"directory": folder, "keep_replay": False, "callback": note_time}
    results = jrl.sweep(jrl.Agent(), task.make(), **options_of(task), **kept)
    minutes = float(clock.read_text()) / 60 * min(cores(), task.seeds) / task.seeds
    return {"final": finals(results, task.unit), "minutes": round(minutes, 1)}


def beside_others():
    """Defaults on tasks with discrete actions, which all four take."""
    tasks = {name: TASKS[name] for name in ("CartPole", "Acrobot")}
    algorithms = {"Agent": jrl.Agent(), "PPO": jrl.PPO(), "SAC": jrl.SAC(), "DQN": jrl.DQN()}
    options = options_of(tasks["CartPole"]) | {"steps": {k: x.steps for k, x in tasks.items()}}
    envs = {name: task.make() for name, task in tasks.items()}
    study = jrl.compare(algorithms, envs, **options, directory=RUNS, keep_replay=False)
    report.save_figure(study.plot(), "agent")
    return {x: {task: finals(study[x, task]) for task in tasks} for x in algorithms}


def ablation():
    options = {"steps": 50_000, "seeds": range(104, 108), "evaluations": 1, "eval_episodes": 4}
    kept = {"directory": RUNS.with_name("agent-ablation"), "keep_replay": False}
    study = jrl.compare(ABLATIONS, {"HalfCheetah": TASKS["HalfCheetah"].env}, **options, **kept)
    return {label: finals(study[label, "HalfCheetah"]) for label in ABLATIONS}


def ablation_in_full():
    def scores(name, label):
        folder = studies.place(RUNS.with_name("agent-in-full"), label, name)
        task = TASKS[name]._replace(first_seed=1_000)
        options = options_of(task) | {"directory": folder, "keep_replay": False}
        return finals(jrl.sweep(ABLATIONS[label], task.make(), **options))

    return {name: {x: scores(name, x) for x in labels} for name, labels in IN_FULL.items()}


def part(name, label):
    task = TASKS[name]._replace(first_seed=104, seeds=4)
    steps = task.steps if name == "Breakout" else min(task.steps, 50_000)
    options = options_of(task) | {"steps": steps, "evaluations": 1}
    folder = studies.place(RUNS.with_name("agent-parts"), label, name)
    kept = {"directory": folder, "keep_replay": False}
    return finals(jrl.sweep(PARTS[name][label], task.make(), **options, **kept), task.unit)


def parts():
    return {name: {x: part(name, x) for x in variants} for name, variants in PARTS.items()}


def finals(results, unit=1):
    return np.round(results.scores("eval_return").values[:, -1].astype(float) / unit, 1).tolist()


def publish(measured):
    def cells(scores):
        return with_interval(scores), rounded(min(scores), scores)

    def by_seed(scores):
        return f"{np.mean(scores):.0f}", ", ".join(f"{score:.0f}" for score in scores)

    rows = [
        [f"`{name}`", f"{task.steps:,}", *cells(x["final"]), len(x["final"]), x["minutes"]]
        for name, task in TASKS.items()
        if (x := measured.get(name))
    ]
    header = "Task", "Steps", "IQM [95% interval]", "Worst seed", "Seeds", "Minutes a seed"
    report.write_table("agent.md", "scores", header, rows)
    if others := measured.get("others"):
        rows = [[label, *map(with_interval, x.values())] for label, x in others.items()]
        report.write_table("agent.md", "others", ["Defaults of", *others["Agent"]], rows)
    if ablated := measured.get("ablation"):
        rows = [[label, *by_seed(x)] for label, x in ablated.items()]
        report.write_table("agent.md", "ablation", ["Variant", "Mean", "Each seed"], rows)
    for table in (x for x in ("in_full", "parts") if x in measured):
        rows = [
            [f"`{name}`", label, *by_seed(x)]
            for name, variants in measured[table].items()
            for label, x in variants.items()
        ]
        report.write_table("agent.md", table, ["Task", "Variant", "Mean", "Each seed"], rows)


def main():
    further = {"others": beside_others, "ablation": ablation, "in_full": ablation_in_full}
    further["parts"] = parts
    for name in choose(__doc__, [*TASKS, *further]).names:
        publish(
            report.record("agent", {name: further[name]() if name in further else measure(name)})
        )


if __name__ == "__main__":
    main()
