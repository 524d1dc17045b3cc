"""What docs/results.md measures beside a preset's score. Each check takes the trained runs."""

import jax
import numpy as np

import jrl
from jrl.envs.kuhn_poker import exploitability

EPISODES = 200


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


def lost_lines(run):
    """Return in how many games of tic-tac-toe any opponent beats the network alone."""
    game, key, lost = run.env.source, jax.random.key(0), 0
    moves = jax.jit(jax.vmap(lambda position, action: game.played(key, position, action)))
    for seat in 0, 1:
        positions = jax.vmap(game.begin)(key[None])
        for time in range(9):
            views = jax.vmap(game.view)(positions)
            rows, actions = np.nonzero(views["action_mask"])
            if time % 2 == seat:
                actions = run.algo.act(key, run.state, views).action
                rows = np.arange(len(actions))
            positions, rewards, is_over = moves(take(positions, rows), actions)
            lost += int((rewards[:, seat] < 0).sum())
            if is_over.all():
                break
            positions = take(positions, ~np.asarray(is_over))
    return lost


def take(tree, rows):
    return jax.tree.map(lambda x: np.asarray(x)[rows], tree)


def against_all_lines(runs):
    lost = list(map(lost_lines, runs))
    return {"Lines of play lost, by all seeds together": [sum(lost)]}


def against_a_plain_rival(runs):
    """The rival has the same settings and steps, and trains against random play."""
    run, game, seeds = runs[0], runs[0].env.name, range(20, 20 + len(runs))
    options = {"steps": run.steps, "seeds": seeds, "evaluations": 1, "opponents": "random"}
    rivals = jrl.sweep(run.algo, game, **options)

    def share(run, seed):
        players = {"league": run, "plain": rivals.run(seed)}
        table = jrl.games.tournament(players, key=jax.random.key(0), games=1_000).table
        return float(table["wins"]["league", "plain"] + table["losses"]["plain", "league"]) / 1_000

    return {"Games won against PPO trained on random play": list(map(share, runs, seeds))}


CHECKS = {
    "ippo on overcooked/cramped_room": sampled,
    "maddpg on mpe/simple_tag": against_random,
    "maddpg on kuhn_poker": exploitabilities,
    "dqn on MemoryChain-bsuite": without_memory,
    "ppo on MemoryChain-bsuite": without_memory,
    "alphazero on pgx/tic_tac_toe": against_all_lines,
    "ppo on pgx/connect_four": against_a_plain_rival,
}
