"""How tests/data/misread-0.2 was written, with release 0.2 (commit f8d6746) as `jrl`.

The files must never be written again.
"""

import json

import jax

import jrl
from jrl.networks import CNNEncoderConfig
from tests.helpers import ROOT
from tests.storage.own_earlier import Board, clipped_dice, scaled_walk
from tests.storage.own_hosts import normalized_walk
from tests.storage.write_release_0_2 import DQN, MLP, ROLLOUT, SHORT, behaviour

FOLDER = ROOT / "tests" / "data" / "misread-0.2"
SEEING = DQN.replace(encoder=CNNEncoderConfig(cnn_filter_specifiers=[[2, 3, 1]]))
CASES = {
    "board": (SEEING, Board()),
    "clipped": (jrl.PPO(encoder=MLP, **ROLLOUT), clipped_dice),
    "scaled": (DQN, scaled_walk),
}
QUIET = SHORT | {"seeds": 1, "progress": False}


def sweep(name, **options):
    return jrl.sweep(*CASES[name], **QUIET | options)


def study(algorithms=(DQN,), **options):
    return jrl.compare(list(algorithms), normalized_walk, **QUIET | options)


def search(**options):
    counts = {"trials": 2, "batch": 2, "seeds": 1, "fresh_seeds": 1, "eval_episodes": 1}
    options = counts | {"steps": 64, "progress": False} | options
    return jrl.tune(DQN, normalized_walk, space={"gamma": {"low": 0.5, "high": 0.9}}, **options)


if __name__ == "__main__":
    FOLDER.mkdir()
    runs = {name: sweep(name, directory=FOLDER / name).run(seed=0) for name in CASES}
    jrl.save(FOLDER / "board-run", runs["board"])
    study(directory=FOLDER / "study")
    runs["search"] = search(directory=FOLDER / "search").results.run(seed=1)
    values = jax.tree.map(behaviour, runs, is_leaf=lambda x: isinstance(x, jrl.Run))
    (FOLDER / "values.json").write_text(json.dumps(values))
    for lock in FOLDER.rglob(".lock*"):
        lock.unlink()
