"""d3rlpy's TD3+BC, with no logging."""

import d3rlpy
import torch

from benchmarks.contenders.logs import arrays


def prepare(name, workload):
    torch.set_num_threads(1)  # At these widths, more are slower.
    data = d3rlpy.dataset.MDPDataset(*arrays(workload))
    encoder = d3rlpy.models.VectorEncoderFactory(workload["hidden"])
    algo = d3rlpy.algos.TD3PlusBCConfig(
        actor_encoder_factory=encoder,
        critic_encoder_factory=encoder,
        batch_size=workload["batch_size"],
    ).create()
    algo.build_with_dataset(data)

    def run():
        for _ in range(workload["updates"]):
            algo.update(data.sample_transition_batch(workload["batch_size"]))

    return run
