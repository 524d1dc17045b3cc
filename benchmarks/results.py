"""Train the presets and rewrite docs/results.md: `python -m benchmarks.results [WORD ...]`.

Words choose the presets whose names hold them all, as in `dqn snake`, and a whole name chooses only
itself. An interrupted call carries on from the checkpoints in runs/results. Delete that folder to
measure changed code.
"""

import argparse
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib import pyplot, ticker

import jrl
from benchmarks import report
from benchmarks.machine import hardware
from jrl.algorithms.presets import PRESETS
from jrl.core.identity import digest
from jrl.envs.kuhn_poker import exploitability
from jrl.envs.suites import suite_of
from jrl.experiments.statistics import iqm, iqm_interval

RUNS = Path(__file__).parent.parent / "runs" / "results"
EPISODES = 200
SLOW_EPISODES = {
    "atari/Pong": 4,
    "gymnasium/HalfCheetah-v5": 8,
    "gymnasium/LunarLander-v3": 48,
    "playground/CartpoleSwingup": 16,
}
COOPERATIVE = "ippo", "mappo", "happo", "vdn", "qmix", "pqnvdn"
SEEDS = {
    "dqn on CartPole-v1": range(16),
    "dqn on Snake-misc": range(4),
    "maddpg on mpe/simple_tag": range(4),
    **{str(each): range(4) for each in PRESETS if each.algorithm in COOPERATIVE},
    **{str(each): range(4) for each in PRESETS if suite_of(each.env)},
    **dict.fromkeys(("mappo on smax/2s3z", "vdn on smax/2s3z"), range(2)),
    "pqn on atari/Pong": range(1),
    # The lower seeds had a say in these two presets, so they cannot score them.
    "pqn on Breakout-MinAtar": range(4, 8),
    "maddpg on mpe/simple_speaker_listener": range(8, 16),
}
PUBLISHED = {
    "dqn on CartPole-v1": "500 at 50k (Zoo)",
    "dqn on Acrobot-v1": "-76.6 at 100k (Zoo)",
    "dqn on MountainCar-v0": "-100.8 at 120k (Zoo)",
    "pqn on Breakout-MinAtar": "28 by PPO (gymnax)",
    "pqn on atari/Pong": "21 at 10M by DQN and PPO (Zoo)",
    "ppo on CartPole-v1": "500 at 100k (Zoo)",
    "ppo on Pendulum-v1": "-172.2 at 100k (Zoo)",
    "ddpg on Pendulum-v1": "-152.1 at 20k (Zoo)",
    "td3 on Pendulum-v1": "-151.9 at 20k (Zoo)",
    "sac on Pendulum-v1": "-157.0 at 20k (Zoo)",
    "ppo on gymnasium/LunarLander-v3": "242 at 1M (Zoo)",
    "dqn on gymnasium/LunarLander-v3": "154 at 100k (Zoo)",
    "sac on gymnasium/HalfCheetah-v5": "6,156 at 100k on v4 (SimbaV2)",
    "mappo on smax/2s3z": "About 0.9 to 1 at 10M (JaxMARL, Mava)",
    "ippo on overcooked/cramped_room": "About 240 at 5M (JaxMARL)",
}


def measure(preset):
    algo, env, seeds = preset.build(), preset.make_env(), list(SEEDS.get(str(preset), range(8)))
    episodes = SLOW_EPISODES.get(preset.env, EPISODES)
    options = {"steps": preset.steps, "seeds": seeds, "evaluations": 10, "eval_episodes": episodes}
    folder = RUNS / f"{preset.algorithm}-{Path(preset.env).name}-{digest((algo, env, options))}"
    folder.mkdir(parents=True, exist_ok=True)
    clock = folder / "seconds.txt"
    seconds = float(clock.read_text()) if clock.exists() else 0.0
    began = time.monotonic() - seconds

    def note_time(labels, point):
        clock.write_text(str(time.monotonic() - began))

    results = jrl.sweep(algo, env, **options, directory=folder, callback=note_time)
    runs, metric = (results.run(seed=seed) for seed in seeds), "eval_return"
    if env.spec.team and not env.spec.cooperative:
        metric += f"_{next(iter(env.spec.groups))}"
    if env.name.startswith("smax/"):
        metric = "eval_win_rate"
    scores = results.scores(metric).dropna("seed")
    return {
        "metric": metric,
        "final": np.round(scores.values[:, -1].astype(float), 3).tolist(),
        "step": scores.step.values.tolist(),
        "curve": np.round([(iqm(x), *iqm_interval(x)) for x in scores.values.T], 3).tolist(),
        "seconds": round(float(clock.read_text())),
        "hardware": hardware(),
        "checks": CHECKS[preset.env](list(runs)) if preset.env in CHECKS else {},
    }


def against_random(runs):
    """Return each side's returns, trained and at random, against the same trained opponents."""

    def returns(side, other, player):
        games = ({side: player or run, other: run} for run in runs)
        return [
            float(jrl.cross_play(x, key=jax.random.key(0), episodes=1000)[side].mean())
            for x in games
        ]

    return {
        f"Return of {label} {side} against trained {other}": returns(side, other, player)
        for side, other in [("adversary", "agent"), ("agent", "adversary")]
        for label, player in [("trained", None), ("random", "random")]
    }


def exploitabilities(runs):
    def greedy(run):
        return exploitability(lambda obs: run.algo.act(run.key, run.state, obs).action)

    def sampled(run):
        def chances(obs):
            keys = jax.random.split(run.key, 10_000)
            actions = jax.vmap(lambda key: run.algo.act(key, run.state, obs, True).action)(keys)
            return jax.tree.map(lambda x: jax.nn.one_hot(x, 3).mean(axis=0), actions)

        return exploitability(chances)

    return {
        f"Exploitability of the {f.__name__} policy": list(map(f, runs)) for f in (greedy, sampled)
    }


def without_memory(runs):
    run, seeds = runs[0], len(runs)
    results = jrl.sweep(
        run.algo.replace(encoder=None),
        run.env,
        steps=run.steps,
        seeds=seeds,
        eval_episodes=EPISODES,
    )
    return {"Return without memory": results.scores().values[:, -1].tolist()}


def sampled(runs):
    played = {"key": jax.random.key(0), "episodes": EPISODES, "sample": True}
    return {"Return of the sampled policy": [float(jrl.evaluate(x, **played).mean()) for x in runs]}


CHECKS = {
    "overcooked/cramped_room": sampled,
    "mpe/simple_tag": against_random,
    "kuhn_poker": exploitabilities,
    "MemoryChain-bsuite": without_memory,
}


def with_interval(scores):
    digits = 1 if np.abs(scores).max() >= 5 else 2
    shape = "{:.{n}f}" + " [{:.{n}f}, {:.{n}f}]" * (len(scores) > 1)
    return shape.format(iqm(scores), *iqm_interval(scores), n=digits)


def publish(measured):
    rows = {name: measured[name] for name in map(str, PRESETS) if name in measured}
    header = "Preset", "IQM [95% interval]", "Seeds", "Steps", "Seconds", "Hardware", "Published"
    table = [
        [
            name,
            with_interval(row["final"])
            + row["metric"]
            .replace("eval_win_rate", " won")
            .removeprefix("eval_return")
            .replace("_", " for "),
            len(row["final"]),
            f"{row['step'][-1]:,}",
            row["seconds"],
            row["hardware"],
            PUBLISHED.get(name, ""),
        ]
        for name, row in rows.items()
    ]
    report.write_table("results.md", "scores", header, table)
    checks = [
        [name, what, with_interval(x)]
        for name, row in rows.items()
        for what, x in row["checks"].items()
    ]
    report.write_table("results.md", "checks", ["Preset", "Measure", header[1]], checks)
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", type=str.lower)
    words = parser.parse_args().words
    chosen = [preset for preset in PRESETS if all(word in str(preset).lower() for word in words)]
    chosen = [preset for preset in chosen if str(preset).lower().split() == words] or chosen
    if not chosen:
        parser.error(f"no preset matches. There are: {'; '.join(map(str, PRESETS))}")
    for preset in chosen:
        measured = report.record("results", {str(preset): measure(preset)})
    publish(measured)


if __name__ == "__main__":
    main()
