"""Training against others, leagues, and tournaments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jrl
from jrl.addons.league import LeagueState, Selves
from jrl.algorithms import Context
from jrl.cli import main
from jrl.games import League, Tournament, tournament
from jrl.testing import check_contract
from jrl.training.task import make_task
from jrl.wrappers.lineup import Turn
from tests.games.rules import (
    Hands,
    Nim,
    PythonNim,
    Twice,
    perfect,
    small_zero,
    takes_one,
    untrained,
)
from tests.helpers import MEMORY, assert_close, assert_same, small_dqn, small_on_policy, small_team

long = pytest.mark.long
SHORT = {"evaluations": 1, "eval_episodes": 200}


def against(game, opponents):
    return make_task([jrl.PPO()], game, opponents=opponents)


@pytest.mark.parametrize("game", [Nim(), pytest.param(PythonNim, marks=long)])
def test_a_seat_is_paid_for_what_the_others_move_decides(game, key):
    # Between perfect players the first wins, in two moves, and the second loses after one.
    scores = jrl.evaluate(perfect, env=against(game, perfect), key=key, metrics=True)
    assert set(scores["return"].tolist()) == {-1, 1}
    np.testing.assert_array_equal(scores["won"], scores["return"] == 1)
    if game is not PythonNim:
        np.testing.assert_array_equal(scores["length"], 1 + scores["won"])
    assert (jrl.evaluate(perfect, env=against(game, takes_one), key=key) == 1).all()


def test_a_player_who_moves_again_is_asked_again_and_sees_only_its_own_turns(key):
    def script(key, obs):
        return 1 - obs["observation"][1]

    data = jrl.collect(script, env=against(Twice(), script), key=key, steps=200)
    assert set(zip(data.lengths[:-1].tolist(), data.returns[:-1].tolist(), strict=True)) == {
        (3, 0.5),
        (1, -0.5),
    }


@long
@pytest.mark.parametrize("algo", [small_dqn(), small_on_policy(), small_on_policy(encoder=MEMORY)])
@pytest.mark.parametrize("game", [Nim(), PythonNim])
def test_any_algorithm_learns_against_a_script(algo, game, key):
    run = jrl.train(algo, game, opponents=[takes_one], key=key, steps=4_000, **SHORT)
    assert run.history["eval_return"][-1] == 1


def test_a_share_of_the_selves_moves_is_random(key):
    run = untrained(small_dqn(exploration_initial_eps=0), "pgx/tic_tac_toe")
    seen, own = run.env.reset(key)[0], jax.tree.map(lambda x: x[None], run.state)
    rival = Selves(run.algo, run.state, own, 0.5, None)
    act = jax.vmap(lambda key: rival.act(key, Turn(run.env.spec, seen), jnp.zeros(0), 0)[0])
    counts = np.bincount(act(jax.random.split(key, 4_000)), minlength=9) / 4_000
    assert counts.max() == pytest.approx(0.5 + 0.5 / int(seen["action_mask"].sum()), abs=0.03)
    assert np.array_equal(counts > 0, seen["action_mask"])


@long
def test_one_seats_logs_are_cloned_and_scored_in_a_game_that_is_a_team_env_too(key):
    data = jrl.collect(untrained(small_dqn(), "kuhn_poker"), key=key, steps=200)
    run = jrl.train(jrl.BC(), data, eval_env="kuhn_poker", key=key, steps=4, **SHORT)
    assert not run.state.spec.team
    assert "eval_won" in run.history


def test_a_league_favours_those_it_loses_to_and_keeps_a_self_each_period(key):
    league, state = (
        League(size=3, every=10, present_share=0.25),
        untrained(small_dqn(), Nim()).state,
    )
    own = league.initial_state(key, Context(None, state, None))
    scored = LeagueState(own.selves, jnp.array([0.5, 0.0, 0.0]), 2, 0)
    assert_close(league.chances(scored), np.array([0.15, 0.6, 0, 0.25]), 1e-3)

    later = small_dqn().advance(
        state.replace(learner=jax.tree.map(jnp.ones_like, state.learner)), 9
    )
    info = {"rival": jnp.array([0, 0, 3]), "score": jnp.array([1.0, 0.0, 0.0])}
    rows = jrl.Transition(None, None, None, None, jnp.array([True, False, True]), info=info)
    for steps, ones in (0, [0, 0, 0, 1]), (1, [0, 1, 0, 1]):
        new = league.observe(Context(None, small_dqn().advance(later, steps), own), rows)
        assert (jax.tree.leaves(new.selves)[0][:, 0] == 1).tolist() == ones
        assert_close(new.scores, np.array([0.5025, 0.5, 0.5]))


@long
@pytest.mark.parametrize(
    ("algo", "game"),
    [
        (small_dqn(encoder=MEMORY, sequence_length=2), "pgx/tic_tac_toe"),
        (small_on_policy(normalize_observations=True), "leduc_poker"),
    ],
)
def test_a_league_is_pure_and_resumes_exactly(algo, game):
    check_contract(algo.replace(addons=League(size=2, every=20)), game)


@long
@pytest.mark.parametrize("game", [Nim(), PythonNim])
def test_a_league_finds_perfect_play(game, key):
    run = jrl.train(
        small_on_policy(ent_coef=0.05), game, opponents=League(), key=key, steps=6_400, **SHORT
    )
    table = tournament({"run": run, "perfect": perfect}, key=key, games=10, opening=0).table
    assert table.loc[("run", "perfect"), "wins"] == 5
    assert run.state.addons["league"].taken == 16


@long
def test_stored_opponents_are_named_in_the_history_and_given_again_to_resume(key, tmp_path):
    rivals = [
        untrained(small_on_policy(encoder=MEMORY), "pgx/tic_tac_toe"),
        "random",
        League(size=2),
    ]
    run = jrl.train(
        small_on_policy(), "pgx/tic_tac_toe", opponents=rivals, key=key, steps=128, **SHORT
    )
    assert {"eval_return_ppo", "eval_return_random", "league_score"} <= set(run.history)
    jrl.save(tmp_path / "run", run)
    bare = jrl.load(tmp_path / "run")
    assert jrl.evaluate(bare, env="pgx/tic_tac_toe", key=key).shape == (100,)
    with pytest.raises(ValueError, match="Pass opponents="):
        jrl.resume(bare, steps=64)
    whole = jrl.load(tmp_path / "run", opponents=rivals)
    assert_same(*(jrl.resume(x, steps=64, **SHORT).state for x in (run, whole)))

    options = {"steps": 64, "seeds": 1, "evaluations": 1, "directory": tmp_path / "sweep"}
    jrl.sweep(small_on_policy(), "pgx/tic_tac_toe", opponents=rivals[:1], **options)
    jrl.sweep(small_on_policy(), "pgx/tic_tac_toe", opponents=rivals[:1], **options)
    with pytest.raises(ValueError, match="opponents"):
        jrl.sweep(small_on_policy(), "pgx/tic_tac_toe", opponents=[run], **options)
    words = ["--opponents", "league", str(tmp_path / "run"), "--steps", "64", "--seeds", "1"]
    assert not main(["train", "ppo", "pgx/tic_tac_toe", *words])


@long
def test_one_group_of_a_team_env_learns_against_the_others_and_plays_among_them(key):
    def always_bets(key, obs):
        return jnp.where(obs["action_mask"][1], 1, 2)

    # Against that, the second folds a jack, and calls with a queen or a king: (-1 + 0 + 2) / 3.
    algo, many = small_on_policy(gamma=1), {"key": key, "episodes": 20_000}
    run = jrl.train(
        algo, "kuhn_poker", opponents={"first": always_bets}, key=key, steps=20_000, **SHORT
    )
    assert jrl.evaluate(run, **many).mean() == pytest.approx(1 / 3, abs=0.04)
    assert jrl.cross_play({"first": always_bets, "second": run}, **many)[
        "second"
    ].mean() == pytest.approx(1 / 3, abs=0.04)
    other = jrl.train(
        algo, "kuhn_poker", opponents={"second": [run, League()]}, key=key, steps=64, **SHORT
    )
    assert "league_score" in other.history

    chased = {"opponents": {"agent": "random"}, "key": key, "steps": 64, **SHORT}
    pack = jrl.train(small_team(jrl.MAPPO), "mpe/simple_tag", **chased)
    assert pack.state.spec.groups == {"adversary": 3}
    jrl.train(algo, "mpe/simple_tag", **chased | {"opponents": {"adversary": pack}})


@pytest.mark.parametrize(
    ("env", "opponents", "message"),
    [
        ("CartPole-v1", "random", "is neither"),
        ("leduc_poker", "lookahead", "random"),
        ("leduc_poker", [], "someone to play"),
        ("leduc_poker", [jrl.PPO()], "must be a run"),
        ("mpe/simple_tag", {"agent": "random"}, "has 3 agents"),
        ("mpe/simple_tag", {"adversary": League()}, "unlike"),
    ],
)
def test_opponents_that_do_not_fit_are_refused(env, opponents, message, key):
    with pytest.raises(ValueError, match=message):
        jrl.train(jrl.PPO(), env, opponents=opponents, key=key, steps=10)


@pytest.mark.parametrize("game", [Nim(), pytest.param(PythonNim, marks=long)])
def test_a_tournament_scores_by_seat(game, key):
    found = tournament(
        {"best": perfect, "too": perfect, "one": takes_one}, game, key=key, games=20, opening=0
    )
    wins = found.table["wins"].to_dict()
    assert wins == {pair: 10 * (pair[0] != "one") for pair in wins}
    ratings = found.ratings
    assert list(ratings.index) == ["best", "too", "one"]
    assert np.isfinite(ratings).all(axis=None)
    assert ratings["ci_high"]["one"] < ratings["ci_low"]["too"]


@long
def test_a_cycle_has_equal_ratings_and_shows_in_the_table(key):
    players = {f"${n}$": lambda key, obs, n=n: n for n in range(3)}
    found = tournament(players, Hands(), key=key, games=10)
    assert_close(found.ratings["rating"].to_numpy(), np.zeros(3))
    assert found.table["return"].tolist() == [-1, 1, 1, -1, -1, 1]
    assert len(found.plot().axes) == 2


def test_ratings_are_elo_and_their_intervals_are_as_wide_as_the_binomials():
    won = np.where(np.arange(1_000) < 750, 1.0, -1.0)[:, None] * [1, -1]
    found = Tournament("game", {("a", "b"): won, ("b", "a"): -won}).ratings.loc["a"]
    assert 2 * found["rating"] == pytest.approx(400 * np.log10(3), abs=0.5)
    error = 400 / np.log(10) / np.sqrt(1_000 * 0.75 * 0.25)
    assert found["ci_high"] - found["ci_low"] == pytest.approx(1.96 * error, rel=0.15)


@long
def test_a_search_and_a_lookahead_beat_random_play(key):
    players = {
        "search": untrained(small_zero(), "pgx/connect_four"),
        "Lookahead": "lookahead",
        "random": "random",
    }
    found = tournament(players, key=key, games=60, simulations=200)
    assert list(found.ratings.index) == list(players)
