"""Mistakes on solved positions: `python -m benchmarks.connect_four POSITIONS.json [SEED ...]`.

The file has `{"sets": {name: [[moves, score, best], ...]}}`. `moves` is a text of columns counted
from 1, and `best` one of those that keep the position's outcome. Pascal Pons's test sets have such
positions. The runs are the preset's, from runs/results, where they are trained if need be.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import jrl
from benchmarks import report, results

SIMULATIONS, PRESET = 600, "alphazero on pgx/connect_four"


def mistakes(run, sets, simulations=SIMULATIONS):
    """Return each set's share of moves that give up the outcome, in percent."""

    def share(rows):
        lines = [[int(column) - 1 for column in moves] for moves, *_ in rows]
        actions = jrl.games.best_move(run, lines, simulations=simulations)
        wrong = [str(x + 1) not in row[2] for x, row in zip(actions, rows, strict=True)]
        return 100 * np.mean(wrong)

    return {name: share(rows) for name, rows in sets.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("positions", type=Path)
    parser.add_argument("seeds", nargs="*", type=int, default=list(results.SEEDS[PRESET]))
    args = parser.parse_args()
    sets = json.loads(args.positions.read_text())["sets"]
    tuned = jrl.preset("alphazero", "pgx/connect_four")
    options = results.protocol(PRESET, tuned.env.name) | {"seeds": args.seeds, "steps": tuned[1]}
    trained = jrl.sweep(tuned[0], tuned.env, directory=results.folder_of(PRESET), **options)
    rows = [
        [seed, count, *(f"{x:.1f}" for x in mistakes(trained.run(seed), sets, count).values())]
        for count in (SIMULATIONS, 0)
        for seed in args.seeds
    ]
    report.write_table("games.md", "mistakes", ["Seed", "Simulations", *sets], rows)
