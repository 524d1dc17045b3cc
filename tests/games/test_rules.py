"""Games as envs, and exploitability, against OpenSpiel."""

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as policies
from open_spiel.python.algorithms import exploitability as open_spiel

import jrl
from jrl.envs.builtin.leduc_poker import LeducPoker, _dealt
from jrl.envs.games.tree import tree_of
from jrl.games import exploitability
from tests.games.rules import Hands, Nim, perfect, takes_one

long = pytest.mark.long


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("leduc_poker", 2.373611),
        ("kuhn_poker", 0.458333),
        pytest.param("pgx/kuhn_poker", 0.458333, marks=long),
        pytest.param("pgx/leduc_holdem", 2.373611, marks=long),
    ],
)
def test_uniform_play_is_as_exploitable_as_in_open_spiel(name, value):
    assert exploitability("random", name) == pytest.approx(value, abs=2e-6)


def test_any_policy_for_leduc_is_as_exploitable_as_in_open_spiel(key):
    ours, theirs = LeducPoker(), pyspiel.load_game("leduc_poker")
    weights = np.random.default_rng(0).normal(size=(22, 3)).astype(np.float32)

    def player(key, obs):
        return jax.nn.softmax(obs["observation"] @ weights, where=obs["action_mask"])

    step, view = jax.jit(lambda *x: ours.played(key, *x)[0]), jax.jit(ours.view)
    table, chances = policies.TabularPolicy(theirs), jax.jit(player)
    for state, row in zip(table.states, table.action_probability_array, strict=True):
        dealt, moves = (
            [x.action for x in state.full_history() if (x.player < 0) == is_dealt]
            for is_dealt in (True, False)
        )
        position = _dealt(jnp.array([*dealt, 0][:3]) // 2)
        for action in moves:
            position = step(position, action)
        assert view(position)["action_mask"].tolist() == [*map(bool, state.legal_actions_mask())]
        row[:] = chances(key, view(position))
    expected = open_spiel.exploitability(theirs, table)
    assert exploitability(player, "leduc_poker") == pytest.approx(expected, abs=1e-5)
    assert len(tree_of(jrl.make("leduc_poker")._source).views["observation"]) == 288


def test_a_users_game_has_the_exploitability_worked_out_by_hand():
    assert exploitability(lambda key, obs: jnp.array([0.5, 0.5, 0]), Hands()) == pytest.approx(0.5)
    assert (exploitability(perfect, Nim()), exploitability(takes_one, Nim())) == (0, 1)


class Dice(Nim):
    def move(self, key, position, action):
        return super().move(key, position, action * jax.random.bernoulli(key))


@pytest.mark.parametrize(
    ("player", "game", "message"),
    [
        (lambda key, obs: jax.random.randint(key, (), 0, 3), Hands(), "draws at random"),
        (lambda key, obs: 1, Nim(), "legal"),
        ("random", "CartPole-v1", "no game"),
        pytest.param("random", Dice(9), "chance in its moves", marks=long),
        pytest.param("random", "pgx/connect_four", "more than 2,000,000", marks=long),
    ],
)
def test_what_cannot_be_exact_is_refused(player, game, message):
    with pytest.raises(ValueError, match=message):
        exploitability(player, game)


def test_seat_0_begins_and_is_paid_as_such_whomever_pgx_draws(key):
    game = jrl.make("pgx/tic_tac_toe")

    def first_wins(key):
        def move(state, action):
            step = game.step(key, state, action)
            return step.state, (step.next_obs["seat"], step.reward)

        state = game.reset(key)[1]
        return state.position.first, *jax.lax.scan(move, state, jnp.array([0, 3, 1, 4, 2]))[1]

    drawn, seats, rewards = jax.jit(jax.vmap(first_wins))(jax.random.split(key, 16))
    assert set(drawn.tolist()) == {0, 1}
    assert seats[:, :4].tolist() == [[1, 0, 1, 0]] * 16
    assert rewards.sum(axis=1).tolist() == [[1, -1]] * 16


def test_an_illegal_move_forfeits_and_a_limit_cuts(key):
    game = jrl.make(Nim(1))
    step = game.step(key, game.reset(key)[1], 1)
    assert (step.reward.tolist(), bool(step.terminated)) == ([-1, 1], True)
    game = jrl.make(Nim(), max_steps_in_episode=1)
    step = game.step(key, game.reset(key)[1], 0)
    assert (step.reward.tolist(), bool(step.terminated), bool(step.truncated)) == (
        [0, 0],
        False,
        True,
    )


@long
@pytest.mark.parametrize("name", ["connect_four", "tic_tac_toe", "othello", "hex", "go_9x9"])
def test_a_symmetry_of_a_game_is_the_same_game_with_other_moves(name, key):
    game = jrl.make(f"pgx/{name}").source
    move, position, moves = jax.jit(lambda *x: game.played(key, *x)[0]), game.begin(key), []
    for time in range(4):
        moves.append(np.random.default_rng(time).choice(np.flatnonzero(game.legal(position)[:-1])))
        position = move(position, moves[-1])
    numbers, begun = jnp.arange(len(game.legal(position))), game.observe(game.begin(key))
    views = game.symmetries(game.observe(position), numbers)
    assert len({x.tobytes() for _, x in views}) == len(views) > 1
    for (seen, order), (start, _) in zip(views, game.symmetries(begun, numbers), strict=True):
        if (start == begun).all():  # Othello's first position has only half of its symmetries.
            other = game.begin(key)
            for action in moves:
                other = move(other, order.tolist().index(action))
            np.testing.assert_array_equal(game.observe(other), seen)


@pytest.mark.parametrize(
    "name",
    [
        "leduc_poker",
        *(
            pytest.param(x, marks=long)
            for x in ("pgx/connect_four", "pgx/gardner_chess", "kuhn_poker")
        ),
    ],
)
def test_games_draw(name):
    frames = jrl.render("random", env=name, seed=3, max_steps=3).frames
    assert frames.dtype == np.uint8
    assert len(np.unique(frames[0].reshape(-1, 3), axis=0)) > 1


@long
def test_a_game_of_pettingzoos_own_is_played_and_draws(key):
    game = pytest.importorskip("pettingzoo.classic.tictactoe_v3").env
    found = jrl.games.tournament({"a": "random", "b": "random"}, game, key=key, games=200)
    # Random play wins 58.5% of games from the first seat.
    assert found.table["wins"].iloc[0] == pytest.approx(58.5, abs=15)
    assert jrl.render("random", env=game, key=key).frames.ndim == 4
