"""What docs/results.md measures beside a preset's score. Each check takes the trained runs."""

import jax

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


CHECKS = {
    "overcooked/cramped_room": sampled,
    "mpe/simple_tag": against_random,
    "kuhn_poker": exploitabilities,
    "MemoryChain-bsuite": without_memory,
}
