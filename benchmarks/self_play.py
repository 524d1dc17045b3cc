"""Self-play moves a second, beside plain mctx and pgx: `python -m benchmarks.self_play`."""

import time
from statistics import median

import flax.linen as nn
import jax
import jax.numpy as jnp
import mctx
import pgx

import jrl
from benchmarks import report
from benchmarks.machine import hardware
from jrl.networks import BoardEncoderConfig

SEEDS, MOVES, ROUNDS = 4, 8_192, 5
# jrl also learns, as little as it can, and plays one game for its history.
ALGO, BOARD = jrl.AlphaZero(gradient_steps=1, batch_size=1), BoardEncoderConfig()


class Network(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.relu(nn.Conv(BOARD.channels, (3, 3))(obs.astype(jnp.float32)))
        for _ in range(BOARD.num_blocks):
            inner = nn.relu(nn.Conv(BOARD.channels, (3, 3))(x))
            x = nn.relu(x + nn.Conv(BOARD.channels, (3, 3))(inner))
        x = nn.relu(nn.Dense(BOARD.output_dim)(x.reshape(len(x), -1)))
        return nn.Dense(7)(x), nn.Dense(1)(x)[:, 0]


def plain(key):
    game, network, rows = pgx.make("connect_four"), Network(), jnp.arange(ALGO.num_envs)
    first = jax.vmap(game.init)(jax.random.split(key, ALGO.num_envs))

    def expand(params, key, action, state):
        mover, state = state.current_player, jax.vmap(game.step)(state, action)
        logits, value = network.apply(params, state.observation)
        return mctx.RecurrentFnOutput(
            reward=state.rewards[rows, mover],
            discount=state.terminated - 1.0,
            prior_logits=jnp.where(state.legal_action_mask, logits, -1e30),
            value=value * ~state.terminated,
        ), state

    def move(state, key):
        logits, value = network.apply(params, state.observation)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        found = mctx.gumbel_muzero_policy(
            params, key, root, expand, ALGO.simulations, ~state.legal_action_mask
        )
        state = jax.vmap(game.step)(state, found.action)
        ended = state.terminated
        return jax.tree.map(
            lambda *x: jax.vmap(jnp.where)(ended, *x), first, state
        ), found.action_weights

    params = network.init(key, first.observation)
    return jax.lax.scan(move, first, jax.random.split(key, MOVES // ALGO.num_envs))[1]


def rate(work):
    began = time.perf_counter()
    jax.block_until_ready(work())
    return SEEDS * MOVES / (time.perf_counter() - began)


if __name__ == "__main__":
    keys, one, many = (
        jax.random.split(jax.random.key(0), SEEDS),
        jax.jit(plain),
        jax.jit(jax.vmap(plain)),
    )
    options = {
        "steps": MOVES,
        "seeds": SEEDS,
        "evaluations": 1,
        "eval_episodes": 1,
        "progress": False,
    }
    works = (
        lambda: jrl.sweep(ALGO, "pgx/connect_four", **options),
        lambda: many(keys),
        lambda: list(map(one, keys)),
    )
    turns = [list(map(rate, works)) for _ in range(1 + ROUNDS)][1:]
    ours, theirs = median(x[0] for x in turns), median(max(x[1:]) for x in turns)
    ratio = median(x[0] / max(x[1:]) for x in turns)
    row = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ratio:.1f}", hardware()]
    report.write_table(
        "games.md", "speed", ["jrl, moves a second", "Plain", "Ratio", "Machine"], [row]
    )
