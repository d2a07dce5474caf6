"""Random network distillation (Burda et al., 2018) as a wrapper around PPO, on a sparse reward.

python experiments/examples/rnd.py

The bonus for reaching an observation is the error of a network that learns to predict a fixed,
random one there. Unlike in the paper, one value head learns the sum of reward and bonus.
In DeepSea, a single path returns 0.99, and any other 0 or a little less. Plain PPO does not
find that path, and this agent ends on it with about two seeds in three.
"""

import argparse
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxrl
from jaxrl.agents import RunningStats, apply_gradients, summarize
from jaxrl.networks import MLP, encode


class RNDConfig(jaxrl.PPOConfig):
    bonus_coef: jaxrl.Schedule = jaxrl.setting(0.01, "Weight of the scaled error.", traced=True)
    predictor_lr: float = jaxrl.setting(1e-2, "The predictor's learning rate.", traced=True)


class Distillation(NamedTuple):
    params: Any
    opt_state: optax.OptState
    target: Any
    obs_stats: RunningStats
    error_stats: RunningStats


def make_rnd(config: RNDConfig, spec: jaxrl.EnvSpec) -> jaxrl.Agent:
    ppo = jaxrl.make_agent(config, spec)
    network = nn.Sequential([MLP((64, 64), nn.relu), nn.Dense(32)])

    def init(key: jax.Array, hparams: dict, num_envs: int) -> tuple:
        ppo_key, *keys = jax.random.split(key, 3)
        learner, per_env = ppo.init(ppo_key, hparams, num_envs)
        x = encode(spec, spec.blank_obs())
        params, target = (network.init(key, x) for key in keys)
        opt_state = optax.adam(hparams["predictor_lr"]).init(params)
        stats = RunningStats.create(x.shape[1:]), RunningStats.create()
        return learner._replace(extra=Distillation(params, opt_state, target, *stats)), per_env

    def update(
        learner: Any, per_env: Any, hparams: dict, t: jaxrl.Trajectory, axis: jaxrl.Axis
    ) -> tuple:
        rnd, x = learner.extra, encode(spec, t.next_obs)
        obs_stats = rnd.obs_stats.merge(summarize(x, t.valid, axis))
        x = obs_stats.standardize(jnp.concatenate(x))

        def loss(params: Any) -> tuple[jax.Array, jax.Array]:
            gap = network.apply(params, x) - network.apply(rnd.target, x)
            error = (gap**2).mean(-1).reshape(t.valid.shape)
            return (axis.shares(t.valid) * error).sum(), error

        grads, error = jax.grad(loss, has_aux=True)(rnd.params)
        rnd = apply_gradients(optax.adam(hparams["predictor_lr"]), rnd, axis.sum(grads))
        error_stats = rnd.error_stats.merge(summarize(error, t.valid, axis))
        bonus = hparams["bonus_coef"] * error / error_stats.std

        learner = learner._replace(extra=rnd._replace(obs_stats=obs_stats, error_stats=error_stats))
        t = t._replace(reward=t.reward + bonus)
        learner, per_env, metrics = ppo.update(learner, per_env, hparams, t, axis)
        return learner, per_env, metrics | {"bonus": bonus.mean(where=t.valid)}

    return ppo._replace(init=init, update=update)


jaxrl.register_agent("rnd", RNDConfig, make_rnd)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=16, help="1 in 2**size random episodes scores")
    parser.add_argument("--steps", type=float, default=100_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    args = parser.parse_args()

    for kind in (jaxrl.PPOConfig, RNDConfig):
        config = kind(
            env="DeepSea-bsuite",
            env_kwargs={"size": args.size},
            total_steps=args.steps,
            network="mlp",
            num_envs=32,
            rollout_length=32,
        )
        train = jaxrl.make_train(config)
        runs = (train(jax.random.key(seed)) for seed in args.seeds)
        scores = [run.metrics["episode_return"][-1] for run in runs]
        print(f"{config.agent}: final returns", *(f"{score:.2f}" for score in scores))
