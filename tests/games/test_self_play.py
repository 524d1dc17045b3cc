"""AlphaZero and MMD."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.cli import main
from jrl.games import best_move
from jrl.losses import gae_by_seat
from jrl.testing import check_contract
from tests.games.rules import Hands, Nim, PythonNim, Twice, small_mmd, small_zero, untrained
from tests.helpers import assert_close

long = pytest.mark.long
SHORT = {"evaluations": 1, "eval_episodes": 64}


def test_value_targets_follow_the_player_and_stop_at_cuts_and_random_moves():
    # A move that keeps the turn, one that passes it, a win; a cut; a random move; the last.
    def column(*values):
        return jnp.array(values)[:, None]

    extras = {
        "value": column(0.2, 0.4, 0.6, 0.3, 0.5, 0.7),
        "keeps_turn": column(1, 0, 0, 0, 0, 0) > 0,
    }
    extras["was_random"], ends = column(0, 0, 0, 0, 1, 0) > 0, column(0, 0, 1, 2, 0, 0)
    rollout = jrl.Transition(
        None, None, column(0, 0, 1.0, 0, 0, 0), None, ends == 1, ends == 2, extras
    )
    targets = jrl.AlphaZero(td_lambda=0.5).targets(rollout)[:, 0]
    assert_close(targets, np.array([0, -0.2, 0.8, 0.3, 0.5, 0.7]))


def test_advantages_follow_the_player():
    # Seat 0 moves twice, and loses 2 by seat 1's move. The next game is cut, and the last runs on.
    seat, value = jnp.array([[0, 0, 1, 0, 1, 0, 1, 0]]), jnp.array([[1.0, 0.5, 3, 9, 9, 4, 2, 6]])
    rewards = jnp.zeros((1, 8, 2)).at[0, 2].set(jnp.array([-2, 2])).at[0, 0, 1].set(7)
    ends = (jnp.arange(8)[None] == x for x in (2, 4))
    advantage = gae_by_seat(rewards, value, seat, *ends, gamma=1, gae_lambda=0.5)
    assert_close(advantage[0], np.array([-0.5 - 1.25, -2.5, -1, 0, 0, 2, 0, 0]))


def test_alphazero_learns_a_game_and_is_scored_against_fixed_players(key):
    run = jrl.train(small_zero(), Nim(), key=key, steps=3_200, **SHORT)
    assert best_move(run, [[], [0], [0, 1], [1, 0]], simulations=0) == [1, 0, 1, 1]
    assert best_move(run) == 1
    seen = {"observation": np.eye(6)[[3, 5]], "action_mask": np.ones((2, 2))}
    assert (run.algo.values(run.state, seen) * np.array([-1, 1]) > 0.7).all()
    assert "train_return" not in run.history
    assert run.history["eval_return_random"] > run.history["eval_return_lookahead"] > -0.5
    for moves, message in (
        ([1, 1, 1], "move 1 at index 2 is not legal"),
        ([1, 1, 0], "ends the"),
        ([7], "not legal"),
    ):
        with pytest.raises(ValueError, match=message):
            best_move(run, moves)


@pytest.mark.parametrize("simulations", [64, pytest.param(200, marks=long)])
def test_a_search_keeps_the_sign_for_a_player_who_moves_again(simulations, key):
    run = untrained(small_zero(), Twice())
    assert best_move(run, [[], [1], [1, 0]], simulations=simulations) == [1, 0, 1]


@long
@pytest.mark.parametrize("kind", ["gumbel", "puct"])
def test_a_root_with_one_move_and_a_game_cut_short_give_finite_and_unbiased_targets(kind, key):
    run = untrained(small_zero(search=kind), Nim())
    found = run.algo.searched(key, run.state, Nim(), (jnp.array([1]), jnp.array([0])), True)
    assert (found.action.tolist(), found.policy.tolist(), found.value.tolist()) == (
        [0],
        [[1, 0]],
        [1],
    )
    cut = jrl.make(Nim(), max_steps_in_episode=1)
    run = jrl.train(small_zero(search=kind, simulations=64), cut, key=key, steps=640, **SHORT)
    assert run.replay.contents()["steps"]["target"].mean() > 0.6  # As a draw it would be 0.


@pytest.mark.parametrize(
    ("algo", "env", "options", "message"),
    [
        (jrl.AlphaZero(), "leduc_poker", {}, "hidden information"),
        (jrl.AlphaZero(), "kuhn_poker", {}, "hidden information"),
        (jrl.AlphaZero(), "CartPole-v1", {}, "needs a game in JAX"),
        (jrl.AlphaZero(), PythonNim, {}, "needs a game in JAX"),
        (jrl.MAPPO(), "leduc_poker", {}, "take turns"),
        (jrl.MMD(), "CartPole-v1", {}, "no game"),
        (jrl.MMD(), "leduc_poker", {"opponents": "random"}, "takes no opponents"),
    ],
)
def test_a_pairing_that_makes_no_run_is_refused(algo, env, options, message, key):
    with pytest.raises(ValueError, match=message):
        jrl.train(algo, env, key=key, steps=10, **options)


def test_mmd_nears_kuhns_equilibrium_and_plays_it_mixed(key):
    algo = small_mmd(
        ent_coef=0.01, barrier_coef=0, magnet_coef=0.3, magnet_rate=0.01, learning_rate=5e-3
    )
    run = jrl.train(algo, "kuhn_poker", key=key, steps=1_000_000, **SHORT)
    assert run.history["eval_exploitability"][-1] < 0.05
    assert_close(jrl.games.exploitability(run), run.history["eval_exploitability"][-1])
    # With a jack after a pass, an equilibrium bluffs a third of the time.
    seen = {
        "observation": np.tile([1, 0, 0, 0, 1, 0, 0], (999, 1)),
        "action_mask": np.ones((999, 2)),
    }
    assert 0.15 < run.algo.act(key, run.state, seen).action.mean() < 0.5

    # Folding a king to a bet loses 3, so the barrier alone leaves it a chance of 0.1 / 2 / 3.
    run = jrl.train(algo.replace(barrier_coef=0.1), "kuhn_poker", key=key, steps=1_000_000, **SHORT)
    seen = {"observation": [[0, 0, 1, 0, 0, 1, 0]], "action_mask": [[1, 1]]}
    assert float(run.algo.distribution(run.state, seen).probs.min()) == pytest.approx(
        0.1 / 6, rel=0.3
    )


@long
def test_experiments_rank_an_equilibrium_learner_by_exploitability():
    options = {"steps": 5_120, "seeds": 2, "evaluations": 3}
    results = jrl.sweep(small_mmd(), "kuhn_poker", keep_best=True, **options)
    assert "eval_exploitability" in repr(results)
    assert jrl.diagnose(results).findings == []
    least = results.history["eval_exploitability"][0].min()
    assert results.best_run(0).history["eval_exploitability"][-1] == least
    assert "exploitability" in repr(jrl.compare(small_mmd(), Hands(), **options))
    assert "exploitability" not in repr(
        jrl.compare([small_mmd(), jrl.PPO(), "random"], "kuhn_poker", **options)
    )


@long
def test_mmd_learns_a_game_in_python(key):
    algo = small_mmd(num_envs=8, batch_size=64, learning_rate=1e-2, magnet_coef=0.01, ent_coef=0.01)
    run = jrl.train(algo, PythonNim, key=key, steps=8_000, **SHORT)
    seen = {"observation": np.eye(6)[[5, 2]], "action_mask": np.ones((2, 2))}
    assert (run.algo.distribution(run.state, seen).probs[:, 1] > 0.8).all()


@long
@pytest.mark.parametrize(
    ("algo", "game"),
    [
        (small_zero(encoder=None), "pgx/tic_tac_toe"),
        (small_mmd(), "kuhn_poker"),
        (small_zero(), "pgx/2048"),
    ],
)
def test_the_contract_holds(algo, game):
    check_contract(algo, game)


@long
def test_a_person_plays_a_stored_agent_and_a_typo_asks_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["--steps", "64", "--seeds", "1", "--n-steps", "1", "--directory", "my run"]
    assert not main(["train", "alphazero", "pgx/tic_tac_toe", "--no-preset", *words])
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(["x", "", "9", *"012345678" * 4])))
    assert not main(["play", "my run", "--simulations", "300", "--deal", "0"])
    shown = capsys.readouterr().out
    assert "0 1 2\n3 4 5\n6 7 8" in shown
    assert "'x' is not one of those" in shown
    assert "You lose. Your return is -1" in shown

    jrl.save(
        "poker", jrl.train(small_mmd(), "leduc_poker", key=jax.random.key(0), steps=1, **SHORT)
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(" Call \n" * 9))
    assert not main(["play", "poker", "--seat", "1"])
    assert "Your return is" in capsys.readouterr().out
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert not main(["play", "poker"])
