"""How tests/data/updates-0.2.json was written, in a checkout of that release (commit f8d6746).

Run there as `python -m tests.algorithms.record_updates`. The file must never be written again.
"""

import json

import jax
import numpy as np

import jrl
from jrl.algorithms import OffPolicy
from jrl.networks import MLPEncoderConfig, RecurrentEncoderConfig
from jrl.spaces import Box, Discrete, Spec
from tests.helpers import ONLINE, ROOT

FILE = ROOT / "tests" / "data" / "updates-0.2.json"
MLP = MLPEncoderConfig(hidden_layer_dims=[5])
MEMORY = RecurrentEncoderConfig(recurrent_layer_type="gru", hidden_dim=3)
ROWS, TIME = 6, 4
LATER = {"a2c", "agent", "qrdqn"}  # The release had no such classes.
# Each case has a class's name, its settings, and how its team differs from the usual one.
CASES = {name: (name, {}, {}) for name in ONLINE if name not in LATER} | {
    "dqn with memory": ("dqn", {"encoder": MEMORY, "n_step": 2}, {}),
    "dqn with quantiles": ("dqn", {"distribution": "quantile", "atoms": 3, "double": False}, {}),
    "pqn with memory": ("pqn", {"encoder": MEMORY}, {}),
    "ppo with memory": ("ppo", {"encoder": MEMORY, "normalize_rewards": True}, {}),
    "sac with memory": ("sac", {"actor_encoder": MEMORY, "critic_encoder": None}, {}),
    "maddpg for a pair": ("maddpg", {"teammate_actions": "policy"}, {"pair": True}),
    "maddpg with own states": ("maddpg", {"critic": "shared"}, {"pair": True, "own_state": True}),
    "hasac with memory": ("hasac", {"actor_encoder": MEMORY, "critic_encoder": None}, {}),
    "haddpg shared": ("haddpg", {"share_parameters": True}, {"pair": True}),
    "ippo apart": ("ippo", {"share_parameters": False}, {"pair": True, "alive": True}),
    "mappo with memory": ("mappo", {"encoder": MEMORY}, {"pair": True, "own_state": True}),
    "happo with memory": ("happo", {"encoder": MEMORY}, {"pair": True, "alive": True}),
    "iql apart": ("iql", {"share_parameters": False, "noisy": True}, {"pair": True}),
    "vdn with memory": ("vdn", {"encoder": MEMORY}, {"pair": True, "alive": True}),
    "pqnvdn with memory": ("pqnvdn", {"encoder": MEMORY}, {"pair": True}),
}


def algorithm(name, settings):
    cls, usual = ONLINE[name], {"num_envs": ROWS, "optimizer": "sgd", "batch_size": 8}
    encoders = ("actor_encoder", "critic_encoder") if hasattr(cls, "logit_penalty") else ["encoder"]
    if MEMORY in settings.values():
        usual |= {"sequence_length": 2} | ({"burn_in": 1} if issubclass(cls, OffPolicy) else {})
    usual |= {} if issubclass(cls, OffPolicy) else {"n_steps": TIME, "n_epochs": 2}
    return cls(**usual | dict.fromkeys(encoders, MLP) | settings)


def spec_of(algo, pair=False, own_state=False, alive=False):
    def action(*shape):
        is_box = hasattr(algo, "logit_penalty")
        return Box(-2.0, 2.0, (*shape, 2)) if is_box else Discrete(3, shape)

    if not algo.for_teams:
        return Spec(Box(-9.0, 9.0, (3,)), action())
    groups = {"b": 1 + pair, "a": 1}
    seen = {"agents": {g: Box(-9.0, 9.0, (n, 3)) for g, n in groups.items()}}
    seen |= {"state": seen["agents"]} if own_state else {}
    flags = {g: Box(0.0, 1.0, (n,), np.dtype(bool)) for g, n in groups.items()}
    actions = {g: action(n) for g, n in groups.items()}
    return Spec(
        seen | ({"alive": flags} if alive else {}), actions, "Team", (*groups.items(),), True
    )


def batch_of(algo, state, key):
    """Return steps `[rows, time]` of noise, with what the policy does and records there."""
    chance, spec = np.random.default_rng(0), state.spec
    shape = ROWS, algo.window if isinstance(algo, OffPolicy) else TIME

    def drawn(spaces):
        def one(space):
            noise = chance.normal(size=(*shape, *space.shape)).astype(np.float32)
            return noise > -0.7 if space.dtype == bool else noise

        values = jax.tree.map(one, spaces, is_leaf=lambda x: isinstance(x, Box))
        if isinstance(values, dict) and "alive" in values:  # The dead see zeros.
            views, alive = values["agents"], values["alive"]
            values["agents"] = {g: x * alive[g][..., None] for g, x in views.items()}
        return values

    obs, next_obs, reward = drawn(spec.observation), drawn(spec.observation), drawn(spec.reward)
    rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), obs)
    carry = algo.act(key, state, rows, explore=True).carry
    decision = algo.act(key, state, rows, explore=not hasattr(algo, "logit_penalty"), carry=carry)
    action, extras = jax.tree.map(
        lambda x: x.reshape(*shape, *x.shape[1:]), (decision.action, decision.extras)
    )
    if hasattr(algo, "logit_penalty"):
        action = drawn(spec.action)
        extras = carry and {"carry": jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), carry)}
    flags = chance.random((2, *shape)) < 0.2
    weight = chance.uniform(0.5, 1, ROWS) if isinstance(algo, OffPolicy) else None
    return jrl.Transition(obs, action, reward, next_obs, *flags, extras, weight)


def outcome(algo, team):
    """Return the metrics of the last of three updates, and how far these moved each array."""
    key = jax.random.key(0)
    state = first = algo.init(key, spec_of(algo, **team), 100)
    batch = batch_of(algo, state, key)
    for turn in range(3):
        state, metrics = algo.update(jax.random.key(turn), state, batch)
    before, after = _learned(first), _learned(state)
    moves = {path: _mark(after[path] - before[path]) for path in after}
    return {name: _mark(x) for name, x in metrics.items()} | moves


def _learned(state):
    return {path: x for path, x in jrl.tree.by_path(state).items() if "params" in path}


def _mark(array):
    """Return a number that any change to the array's entries would change."""
    return float(np.ravel(array) @ np.linspace(1, 2, np.size(array)))


if __name__ == "__main__":
    found = {name: outcome(algorithm(*case[:2]), case[2]) for name, case in CASES.items()}
    FILE.write_text(json.dumps(found))
