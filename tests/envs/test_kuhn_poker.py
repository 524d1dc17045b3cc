import jax
import numpy as np
import pytest

import jrl
from jrl.envs.builtin.kuhn_poker import BET, PASS, WAIT
from jrl.envs.kuhn_poker import exploitability

# The chance of betting, by node and card.
EQUILIBRIUM = np.array([[0, 0, 0], [1 / 3, 0, 1], [0, 1 / 3, 1], [0, 1 / 3, 1]])


def policy_from(bets):
    def policy(obs):
        seen = {player: np.asarray(view["observation"]) for player, view in obs["agents"].items()}
        chance = {p: bets[x[..., 3:].argmax(-1), x[..., :3].argmax(-1)] for p, x in seen.items()}
        return {p: np.stack([1 - x, x, 0 * x], axis=-1) for p, x in chance.items()}

    return policy


def test_exploitability_of_known_policies():
    assert exploitability(policy_from(np.full((4, 3), 0.5))) == pytest.approx(0.4583, abs=1e-4)
    assert exploitability(policy_from(EQUILIBRIUM)) == pytest.approx(0, abs=1e-9)
    always_fold = dict.fromkeys(("first", "second"), np.zeros((12, 1), int))
    assert exploitability(lambda obs: always_fold) == pytest.approx(1)


@pytest.mark.parametrize(
    ("moves", "won"),
    [([PASS, PASS], -1), ([BET, PASS], 1), ([BET, BET], -2), ([PASS, BET, PASS], -1),
     ([PASS, BET, BET], -2)],
)  # fmt: skip
def test_a_hand_with_the_lower_card(key, moves, won):
    env = jrl.make("kuhn_poker")
    obs, state = env.reset(key)
    state = state.replace(cards=np.int32([0, 2]))
    for turn, move in enumerate(moves):
        mover, idle = ("second", "first") if turn % 2 else ("first", "second")
        assert obs["agents"][mover]["action_mask"].tolist() == [[True, True, False]]
        assert obs["agents"][idle]["action_mask"].tolist() == [[False, False, True]]
        step = env.step(key, state, {mover: np.array([move]), idle: np.array([WAIT])})
        obs, state = step.obs, step.state
        assert step.terminated == (turn == len(moves) - 1)
    assert (step.reward["first"], step.reward["second"]) == (won, -won)


def test_random_play_gives_the_first_player_an_eighth():
    players = {"first": "random", "second": "random"}
    returns = jrl.cross_play(players, env="kuhn_poker", key=jax.random.key(0), episodes=50_000)
    assert returns["first"].mean() == pytest.approx(1 / 8, abs=0.02)
