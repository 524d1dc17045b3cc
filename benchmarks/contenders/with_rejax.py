"""rejax, with all seeds in one `jit(vmap)` as its README shows."""

import jax
import rejax
from rejax.evaluate import evaluate


def one_episode(algo, state, key):
    limit = algo.env_params.max_steps_in_episode
    return evaluate(algo.make_act(state), key, algo.env, algo.env_params, 1, limit)


def prepare(name, workload):
    algo = rejax.DQN.create(
        env=workload["env"],
        agent_kwargs={"activation": "relu"},
        total_timesteps=workload["steps"],
        eval_freq=workload["steps"],
        skip_initial_evaluation=True,
        num_envs=workload["num_envs"],
        batch_size=workload["batch_size"],
        buffer_size=workload["buffer_size"],
        fill_buffer=workload["learning_starts"],
        target_update_freq=workload["target_update_interval"],
        learning_rate=workload["learning_rate"],
        polyak=0.0,
        ddqn=False,
    )
    # `create` has no argument for the widths.
    agent = algo.agent.clone(hidden_layer_sizes=workload["hidden"])
    train = jax.jit(jax.vmap(algo.replace(agent=agent, eval_callback=one_episode).train))
    keys = jax.random.split(jax.random.PRNGKey(0), workload["seeds"])
    return lambda: jax.block_until_ready(train(keys))
