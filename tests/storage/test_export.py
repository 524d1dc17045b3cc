import json
import subprocess
import sys

import jax
import numpy as np

import jrl
from tests.helpers import ROOT, assert_close

SCRIPT = """
import json, pathlib, sys, jax, numpy as np
policy = jax.export.deserialize(pathlib.Path(sys.argv[1]).read_bytes())
obs = np.float32(json.loads(sys.argv[2]))
shapes = jax.tree.unflatten(policy.in_tree, policy.in_avals)[0][1]
carry = jax.tree.map(lambda x: np.zeros((len(obs), *x.shape[1:]), x.dtype), shapes)
action, _ = policy.call(obs, policy.call(obs, carry)[1])
assert "jrl" not in sys.modules
print(action.tolist())
"""


def test_a_policy_with_memory_and_normalisers_runs_without_jrl(tmp_path, key):
    run, obs = jrl.load(ROOT / "tests/data/format-1/ppo"), [[1, 0, 3], [0, 1, -8], [-1, 0, 0]]
    jrl.export(tmp_path / "my policy.jax", run)
    line = [sys.executable, "-c", SCRIPT, tmp_path / "my policy.jax", json.dumps(obs)]
    printed = subprocess.run(line, capture_output=True, check=True, cwd=tmp_path).stdout
    carry = run.algo.act(key, run.state, obs).carry
    wanted = run.algo.act(key, run.state, obs, carry=carry).action
    np.testing.assert_allclose(json.loads(printed), wanted, rtol=1e-3)


def test_a_teams_policy_takes_and_gives_dicts(tmp_path, key):
    run = jrl.load(ROOT / "tests/data/format-1/maddpg")
    jrl.export(tmp_path / "team.jax", run)
    policy, obs = jax.export.deserialize((tmp_path / "team.jax").read_bytes()), run.collector.obs
    assert_close(policy.call(obs), run.algo.act(key, run.state, obs).action)
