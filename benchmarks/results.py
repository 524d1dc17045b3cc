"""Train the presets and rewrite docs/results.md: `python -m benchmarks.results [WORD ...]`.

Words choose the presets whose names hold them all, as in `dqn snake`, and a whole name chooses only
itself. An interrupted call carries on from the checkpoints in runs/results. Delete that folder to
measure changed code or settings.
"""

import time
from pathlib import Path

import numpy as np
from matplotlib import pyplot, ticker

import jrl
from benchmarks import report
from benchmarks.arguments import choose_presets
from benchmarks.checks import CHECKS, EPISODES
from benchmarks.machine import hardware
from benchmarks.scores import metric_of, rounded, with_interval
from jrl.core.files import write_text
from jrl.envs.suites import suite_of
from jrl.experiments.bookkeeping import studies
from jrl.experiments.statistics import iqm, iqm_interval
from jrl.presets import PRESETS

RUNS = Path(__file__).parent.parent / "runs" / "results"
MINATAR = [f"{game}-MinAtar" for game in ("Asterix", "Breakout", "Freeway", "SpaceInvaders")]
SLOW_EPISODES = {
    "atari/Pong": 4,
    "gymnasium/HalfCheetah-v5": 8,
    "gymnasium/Hopper-v5": 8,
    "gymnasium/LunarLander-v3": 48,
    "playground/CartpoleSwingup": 16,
    **dict.fromkeys(MINATAR, 32),
}
SPEAKER = "mpe/simple_speaker_listener"
CONTROL = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]


def crossed(labels, tasks):
    return {label: dict.fromkeys(tasks, label.lower()) for label in labels}


# Each has a figure of its own, from one `compare` of these algorithms by label and task.
GROUPS = {
    "control": crossed(["DQN"], CONTROL),
    "pendulum": crossed(["CrossQ", "SAC", "TQC", "TD3", "DDPG", "PPO"], ["Pendulum-v1"]),
    "mujoco": {
        "CrossQ on HalfCheetah, TQC on Hopper": {
            "gymnasium/HalfCheetah-v5": "crossq",
            "gymnasium/Hopper-v5": "tqc",
        }
    },
    "minatar": crossed(["PQN"], MINATAR),
    "speaker": crossed(["MADDPG", "MATD3", "HADDPG", "HATD3", "HASAC"], [SPEAKER]),
}
PLACES = {
    f"{name} on {task}": (group, label, task)
    for group, algorithms in GROUPS.items()
    for label, names in algorithms.items()
    for task, name in names.items()
}
COOPERATIVE = "ippo", "mappo", "happo", "vdn", "qmix", "pqnvdn"
SEEDS = {
    **{f"dqn on {task}": range(16) for task in CONTROL},
    "dqn on bit_flip": range(10, 18),
    "dqn on Snake-misc": range(4),
    "maddpg on mpe/simple_tag": range(4),
    **{str(each): range(4) for each in PRESETS if each.algorithm in COOPERATIVE},
    **{str(each): range(4) for each in PRESETS if suite_of(each.env)},
    **dict.fromkeys(("mappo on smax/2s3z", "vdn on smax/2s3z"), range(2)),
    "mappo on mpe/simple_spread": range(8),
    "pqn on atari/Pong": range(1),
    "tqc on gymnasium/Hopper-v5": range(8),
    "alphazero on pgx/tic_tac_toe": range(10, 18),
    "alphazero on pgx/connect_four": range(10, 12),
    "ppo on pgx/connect_four": range(30, 34),
    "mmd on kuhn_poker": range(10, 18),
    "mmd on leduc_poker": range(20, 24),
    **{f"{name} on CartPole-v1": range(16) for name in ("ppo", "rainbow")},
    "pqn on CartPole-v1": range(16, 32),
    f"happo on {SPEAKER}": range(16),
    f"maddpg on {SPEAKER} with discrete actions": range(16),
    # The lower seeds had a say in these presets, so they cannot score them.
    **{f"pqn on {game}": range(4, 8) for game in MINATAR},
    **{f"{name.lower()} on {SPEAKER}": range(40, 56) for name in GROUPS["speaker"]},
}
PUBLISHED = {
    "dqn on CartPole-v1": "500 at 50k (Zoo)",
    "dqn on Acrobot-v1": "-76.6 at 100k (Zoo)",
    "dqn on MountainCar-v0": "-100.8 at 120k (Zoo)",
    **{
        f"pqn on {game}": f"{score} at 10M by PPO (gymnax)"
        for game, score in zip(MINATAR, (15, 28, 58, 131), strict=True)
    },
    "pqn on atari/Pong": "21 at 10M by DQN and PPO (Zoo)",
    "ppo on CartPole-v1": "500 at 100k (Zoo)",
    "ppo on Pendulum-v1": "-172.2 at 100k (Zoo)",
    "ddpg on Pendulum-v1": "-152.1 at 20k (Zoo)",
    "td3 on Pendulum-v1": "-151.9 at 20k (Zoo)",
    "sac on Pendulum-v1": "-157.0 at 20k (Zoo)",
    "ppo on gymnasium/LunarLander-v3": "242 at 1M (Zoo)",
    "dqn on gymnasium/LunarLander-v3": "154 at 100k (Zoo)",
    "sac on gymnasium/HalfCheetah-v5": "6,156 at 100k on v4 (SimbaV2)",
    "crossq on gymnasium/HalfCheetah-v5": "8,112 at 100k on v4 (SimbaV2)",
    "tqc on gymnasium/Hopper-v5": "2,764 at 100k on v4 by CrossQ (SimbaV2)",
}


def protocol(name, env):
    """Return how the preset of that name is scored."""
    seeds, episodes = list(SEEDS.get(name, range(8))), SLOW_EPISODES.get(env, EPISODES)
    if PLACES.get(name, [None])[0] == "speaker":
        episodes = 1_000  # These are judged by their worst seed, and 200 leave an error of about 1.
    return {"seeds": seeds, "evaluations": 10, "eval_episodes": episodes}


def folder_of(name):
    group, label, task = PLACES.get(name, ("others", *name.split(" on ")))
    return studies.place(RUNS / group, label, task)


def measure(preset):
    algo, env, folder = preset.build(), preset.make_env(), folder_of(str(preset))
    options = {"steps": preset.steps} | protocol(str(preset), preset.env)
    folder.mkdir(parents=True, exist_ok=True)
    clock = folder / "seconds.txt"
    seconds = float(clock.read_text()) if clock.exists() else 0.0
    began = time.monotonic() - seconds

    def note_time(labels, point):
        write_text(clock, str(time.monotonic() - began))

    results = jrl.sweep(algo, env, **options, directory=folder, callback=note_time)
    runs, metric = (results.run(seed=seed) for seed in options["seeds"]), metric_of(algo, env)
    (folder / "measured").touch()
    scores = results.scores(metric)
    return {
        "metric": metric,
        "final": np.round(scores.values[:, -1].astype(float), 3).tolist(),
        "step": scores.step.values.tolist(),
        "curve": np.round([(iqm(x), *iqm_interval(x)) for x in scores.values.T], 3).tolist(),
        "seconds": round(float(clock.read_text())),
        "hardware": hardware(),
        "checks": check(list(runs)) if (check := CHECKS.get(str(preset))) else {},
    }


def publish(measured):
    rows = {name: measured[name] for name in map(str, PRESETS) if name in measured}
    header = "Preset", "IQM [95% interval]", "Worst seed", "Seeds", "Steps", "Published"
    table = [
        [
            name,
            with_interval(row["final"])
            + row["metric"]
            .replace("eval_win_rate", " won")
            .replace("eval_success", " solved")
            .replace("eval_exploitability", " exploitable")
            .removeprefix("eval_return")
            .replace("_", " for "),
            rounded((max if "exploit" in row["metric"] else min)(row["final"]), row["final"]),
            len(row["final"]),
            f"{row['step'][-1]:,}",
            PUBLISHED.get(name, ""),
            f"{row['seconds']:,} s on {row['hardware']}",
        ]
        for name, row in rows.items()
    ]
    report.write_table("results.md", "scores", [*header, "Time"], table)
    checks = [
        [name, what, with_interval(x)]
        for name, row in rows.items()
        for what, x in row["checks"].items()
    ]
    report.write_table("results.md", "checks", ["Preset", "Measure", header[1]], checks)
    draw_others({name: row for name, row in rows.items() if name not in PLACES})


def draw_group(group):
    """The rows' sweeps lie where `compare` looks for them, so that it trains nothing."""
    rows = {name: task for name, (where, _, task) in PLACES.items() if where == group}
    options = min(map(protocol, rows, rows.values()), key=lambda each: len(each["seeds"]))
    tasks = list(dict.fromkeys(rows.values()))
    figure = jrl.compare(GROUPS[group], tasks, **options, directory=RUNS / group).plot()
    if group == "pendulum":
        figure.axes[0].set_xlim(400, 110_000)
        figure.axes[0].set_xscale("log", nonpositive="mask")
        figure.axes[0].xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    report.save_figure(figure, group)


def draw_others(rows):
    height = -(-len(rows) // 4)
    figure = pyplot.figure(figsize=(12, 2.1 * height), layout="constrained")
    for index, (name, row) in enumerate(rows.items()):
        ax, (middle, low, high) = (
            figure.add_subplot(height, 4, index + 1),
            np.transpose(row["curve"]),
        )
        ax.plot(row["step"], middle, marker=".")
        ax.fill_between(row["step"], low, high, alpha=0.2, linewidth=0)
        ax.set_title(
            name.replace("mpe/simple_", "").replace(" with discrete", "\nwith discrete"),
            fontsize=9,
        )
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        ax.grid(alpha=0.3)
    figure.supxlabel("Environment steps")
    figure.supylabel("Return or share of battles won (IQM and 95% interval)")
    report.save_figure(figure, "results")


def main():
    chosen = choose_presets(__doc__, PRESETS)
    for preset in chosen:
        measured = report.record("results", {str(preset): measure(preset)})
    publish(measured)
    for group in {PLACES[name][0] for name in map(str, chosen) if name in PLACES}:
        names = (name for name, place in PLACES.items() if place[0] == group)
        missing = [x for x in names if not (folder_of(x) / "measured").exists()]
        if missing:
            print(f"The figure {group} is as it was. It needs: {'; '.join(missing)}")
        else:
            draw_group(group)


if __name__ == "__main__":
    main()
