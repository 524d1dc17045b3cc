"""The scores of docs/addons.md: `python -m benchmarks.addons [ROW ...]`."""

import gymnasium
import numpy as np

import jrl
from benchmarks import report
from benchmarks.arguments import choose
from benchmarks.tolls import Convoy, Tolls
from jrl.addons import RND, Lagrangian
from jrl.wrappers import keep_info

# That of Safety-Gymnasium's SafetyHopperVelocity-v1.
TOP_SPEED = 0.7402
SEEDS = range(10, 18)


class Speeding(gymnasium.Wrapper):
    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, info | {"cost": float(info["x_velocity"] > TOP_SPEED)}


def hopper():
    return Speeding(gymnasium.make("Hopper-v5"))


def deep_sea(*addons):
    return jrl.DQN(addons=addons), jrl.make("DeepSea-bsuite", size=20), 200_000, SEEDS, 1


def tolls(cls, env, steps):
    return cls(addons=Lagrangian(limit=2.25)), keep_info(env(), "cost"), steps, SEEDS, 2_000


def speeding():
    normalized = {"normalize_observations": True, "normalize_rewards": True}
    rates = {"learning_rate": 5e-4, "linear_lr_decay": True}
    algo = jrl.PPO(addons=Lagrangian(limit=25), log_std_init=-1, **rates, **normalized)
    return algo, keep_info(hopper, "cost"), 300_000, range(20, 24), 16


ROWS = {
    "dqn": ("DQN on DeepSea of size 20", deep_sea),
    "rnd": ("The same with RND", lambda: deep_sea(RND())),
    "ppo": ("PPO with Lagrangian on Tolls", lambda: tolls(jrl.PPO, Tolls, 300_000)),
    "sac": ("SAC with Lagrangian on Tolls", lambda: tolls(jrl.SAC, Tolls, 20_000)),
    "mappo": ("MAPPO with Lagrangian on Convoy", lambda: tolls(jrl.MAPPO, Convoy, 300_000)),
    "hopper": ("PPO with Lagrangian on Hopper-v5", speeding),
}


def measure(algo, env, steps, seeds, episodes):
    options = {"steps": steps, "seeds": seeds, "eval_episodes": episodes, "evaluations": 1}
    last = jrl.sweep(algo, env, **options).history.isel(step=-1)
    names = [name for name in ("eval_return", "eval_cost") if name in last]
    return {"steps": steps} | {name: last[name].values.tolist() for name in names}


def spread(values):
    if values is None:
        return ""
    digits = 0 if max(values) > 100 else 2
    return "{:,.{n}f} [{:,.{n}f}, {:,.{n}f}]".format(
        np.mean(values), min(values), max(values), n=digits
    )


if __name__ == "__main__":
    for name in choose(__doc__, ROWS).names:
        found = report.record("addons", {name: measure(*ROWS[name][1]())})
        rows = [
            [title, f"{x['steps']:,}", len(x["eval_return"])]
            + [spread(x.get(metric)) for metric in ("eval_return", "eval_cost")]
            for key, (title, _) in ROWS.items()
            if (x := found.get(key))
        ]
        header = ["Run", "Steps", "Seeds", "Final return: mean [least, most]", "Final cost"]
        report.write_table("addons.md", "addons", header, rows)
