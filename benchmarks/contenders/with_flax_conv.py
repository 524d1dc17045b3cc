"""jrl's own training, but with `nn.Conv` and with all seeds in one `jit(vmap)`."""

import flax.linen as nn
import jax

import jrl
from benchmarks.contenders.with_jrl import algorithm


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(x))
        return nn.relu(nn.Dense(128)(x.reshape(len(x), -1)))


def prepare(name, workload):
    algo = algorithm(name, workload).replace(encoder=Encoder())
    options = {"steps": workload["steps"], "evaluations": 1, "eval_episodes": 1}
    train = jax.jit(
        jax.vmap(lambda key: jrl.train(algo, workload["env"], key=key, **options).state)
    )
    keys = jax.random.split(jax.random.key(0), workload["seeds"])
    return lambda: jax.block_until_ready(train(keys))
