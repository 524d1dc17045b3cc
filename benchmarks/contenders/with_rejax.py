"""rejax, with all seeds in one `jit(vmap)` as its README shows."""

import jax
import rejax
from rejax.evaluate import evaluate


def one_episode(algo, state, key):
    limit = algo.env_params.max_steps_in_episode
    return evaluate(algo.make_act(state), key, algo.env, algo.env_params, 1, limit)


def dqn(workload, **common):
    algo = rejax.DQN.create(
        agent_kwargs={"activation": "relu"},
        batch_size=workload["batch_size"],
        buffer_size=workload["buffer_size"],
        fill_buffer=workload["learning_starts"],
        target_update_freq=workload["target_update_interval"],
        polyak=0.0,
        ddqn=False,
        **common,
    )
    # `create` has no argument for the widths.
    return algo.replace(agent=algo.agent.clone(hidden_layer_sizes=workload["hidden"]))


def ppo(workload, **common):
    return rejax.PPO.create(
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": workload["hidden"]},
        num_steps=workload["n_steps"],
        num_epochs=workload["n_epochs"],
        num_minibatches=workload["num_envs"] * workload["n_steps"] // workload["batch_size"],
        **common,
    )


def prepare(name, workload):
    algo = (ppo if name == "PPO" else dqn)(
        workload,
        env=workload["env"],
        total_timesteps=workload["steps"],
        eval_freq=workload["steps"],
        skip_initial_evaluation=True,
        num_envs=workload["num_envs"],
        learning_rate=workload["learning_rate"],
    )
    train = jax.jit(jax.vmap(algo.replace(eval_callback=one_episode).train))
    keys = jax.random.split(jax.random.PRNGKey(0), workload["seeds"])
    return lambda: jax.block_until_ready(train(keys))
