"""One run of jrl's TD3BC."""

import jax

import jrl
from benchmarks.contenders.logs import arrays
from jrl.networks import MLPEncoderConfig


def prepare(name, workload):
    data = jrl.Dataset.from_arrays(*arrays(workload))
    encoder = MLPEncoderConfig(hidden_layer_dims=workload["hidden"])
    sizes = {"actor_encoder": encoder, "critic_encoder": encoder}
    algo = jrl.TD3BC(batch_size=workload["batch_size"], estimate_updates=0, **sizes)
    options = {"key": jax.random.key(0), "steps": workload["updates"], "evaluations": 1}
    return lambda: jax.block_until_ready(jrl.train(algo, data, progress=False, **options))
