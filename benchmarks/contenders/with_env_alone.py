"""The env's own part of a workload: its steps under random actions, a seed on each core."""

from concurrent.futures import ThreadPoolExecutor

import jax

import jrl
from jrl.algorithms import Decision
from jrl.regimes.parts.collector import Collector


def prepare(name, workload):
    env, envs = jrl.make(workload["env"]), workload["num_envs"]

    def policy(key, obs, carry):
        return Decision(env.spec.random_action(key, obs), None, None)

    def play(key):
        keys = jax.random.split(key, workload["steps"] // envs)
        collector = Collector.create(key, env, policy, envs)
        return jax.lax.scan(lambda now, key: now.step(key, env, policy)[:2], collector, keys)

    compiled = jax.jit(play, compiler_options={"xla_cpu_multi_thread_eigen": False})
    keys, pool = list(map(jax.random.key, range(workload["seeds"]))), ThreadPoolExecutor()
    return lambda: list(pool.map(lambda key: jax.block_until_ready(compiled(key)), keys))
