"""Running exported models, and runs that took no training."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime

import jrl
from jrl.spaces import Box
from jrl.spaces.definitions import counts, map_spaces, starts


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def named(**trees):
    paths = jax.tree.leaves_with_path(trees)
    return {jax.tree_util.keystr(p, simple=True, separator="."): np.asarray(x) for p, x in paths}


def results_of(session, inputs):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_agree(found, wanted, atol=1e-4):
    assert found.keys() == wanted.keys()
    for name, x in wanted.items():
        assert (found[name].shape, found[name].dtype) == (x.shape, x.dtype), name
        if x.dtype.kind == "f":
            np.testing.assert_allclose(found[name], x, rtol=1e-4, atol=atol, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], x, err_msg=name)


def observations(spaces, count, seed=0):
    rng = np.random.default_rng(seed)

    def draw(space):
        shape = count, *space.shape
        if not isinstance(space, Box):
            return (starts(space) + rng.integers(counts(space), size=shape)).astype(space.dtype)
        low, high = np.maximum(np.float64(space.low), -3), np.minimum(np.float64(space.high), 255)
        if jnp.issubdtype(space.dtype, jnp.floating):
            x = rng.uniform(low, np.minimum(high, 3), shape)
            # A box of floats from 0 to 1 may be a mask.
            return (x.round() if (low == 0).all() and (high == 1).all() else x).astype(space.dtype)
        return rng.integers(low, high + 1, shape).astype(space.dtype)

    return map_spaces(draw, spaces)


def untrained(algo, env, noise=0.3):
    """A run whose params and statistics are all disturbed, so that none hides as a 0 or a 1."""
    env, key, rng = jrl.make(env), jax.random.key(0), np.random.default_rng(0)

    def disturb(path, x):
        name = jax.tree_util.keystr(path)
        if "params" not in name or not jnp.issubdtype(x.dtype, jnp.floating):
            return x
        x = np.asarray(x)
        change = noise * rng.normal(size=x.shape) / max(1, x.size / 256) ** 0.5
        return (x * np.exp(change) if "var" in name else x + change).astype(x.dtype)

    state = jax.tree.map_with_path(disturb, algo.init(key, env.spec, 1000))
    if state.observations is not None:
        seen = observations(state.spec.observation, 20, seed=9)
        state = state.replace(
            observations=jax.jit(type(state.observations).add)(state.observations, seen, {})
        )
    return jrl.Run(algo, env, key, state, {}, None, None, 0)


def check_export(run, folder, atol=1e-4):
    """Hold the model to `act` for three steps of memory, and in batches of 32, 7, 1 and 0."""
    jrl.export(folder / "policy.onnx", run)
    session, spaces = session_of(folder / "policy.onnx"), run.state.spec.observation
    carry = jax.eval_shape(run.algo.act, run.key, run.state, observations(spaces, 32)).carry
    carry, actions = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), carry), []
    for time in range(3):
        obs = observations(spaces, 32, seed=time)
        action, after, _ = run.algo.act(run.key, run.state, obs, carry=carry)
        for size in 32, 7, 1, 0:
            given, wanted = (
                {name: x[:size] for name, x in each.items()}
                for each in (named(obs=obs, carry=carry), named(action=action, next_carry=after))
            )
            assert_agree(results_of(session, given), wanted, atol)
        carry, actions = (
            after,
            [*actions, np.hstack([np.reshape(x, (32, -1)) for x in jax.tree.leaves(action)])],
        )
    assert len(np.unique(np.vstack(actions), axis=0)) > 1, "a constant action proves little"
    return session
