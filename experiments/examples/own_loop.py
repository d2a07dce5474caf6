"""A training loop of your own: PPO from its parts, with one learner across all devices.

JAX_NUM_CPU_DEVICES=2 python experiments/examples/own_loop.py --env Breakout-MinAtar  # or Pong-v5
"""

import argparse
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxrl
from jaxrl.agents import Learner, gae_samples, ppo_update
from jaxrl.networks import Categorical, Conv2d, PolicyHead, ValueHead, encode

HPARAMS = {
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_ratio": 0.2,
    "value_coef": 0.5,
    "entropy_coef": 0.01,
}
ROLLOUT_LENGTH = 32


class Network(nn.Module):
    spec: jaxrl.EnvSpec

    @nn.compact
    def __call__(self, obs: jax.Array) -> tuple[Categorical, jax.Array]:
        x = encode(self.spec, obs)
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if self.spec.atari else [(16, 3, 1)]
        for channels, kernel, stride in layers:
            x = nn.relu(Conv2d(channels, kernel, stride)(x))
        x = nn.relu(nn.Dense(128)(x.reshape(len(x), -1)))
        return PolicyHead(self.spec.action)(x), ValueHead()(x)


def train(env: str, steps: float, num_envs: int, lr: float, seed: int) -> None:
    env_key, network_key, shuffle_key = jax.random.split(jax.random.key(seed), 3)
    devices, axis = jax.local_device_count(), jaxrl.Axis("devices")
    envs, actors = jaxrl.make_envs(env, env_key, num_envs, devices=devices)
    network = Network(envs.spec)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(lr, eps=1e-5))

    @jax.pmap
    def init(key: jax.Array) -> Learner:
        params = network.init(key, envs.spec.blank_obs())
        return Learner(params, optimizer.init(params))

    @functools.partial(jax.pmap, axis_name=axis.name, in_axes=(0, 0, None))
    def step(learner: Learner, actors: Any, update: int) -> tuple[Learner, Any, Any]:
        def act(obs: jax.Array, carry: None, keys: jax.Array) -> tuple:
            policy, value = network.apply(learner.params, obs)
            return policy.sample(keys), carry, (policy, value)

        actors, trajectory, episodes = jaxrl.rollout(envs, act, actors, ROLLOUT_LENGTH, axis)
        batch = gae_samples(network, learner.params, trajectory, HPARAMS, axis)
        key = jax.random.fold_in(shuffle_key, update)
        learner, _ = ppo_update(
            network, optimizer, learner, batch, HPARAMS, key, axis, num_epochs=2
        )
        return learner, actors, episodes

    learner, scores = init(jnp.repeat(network_key, devices)), []  # equal keys, equal replicas
    updates = max(1, round(steps / (num_envs * ROLLOUT_LENGTH)))
    for update in range(1, updates + 1):
        learner, actors, episodes = step(learner, actors, update)
        ended, score, *_ = jax.device_get(episodes)
        scores = [*scores, *score[ended]][-100:]
        if scores and (update % 20 == 0 or update == updates):
            done = update * num_envs * ROLLOUT_LENGTH
            print(f"step {done:,}: mean return {sum(scores) / len(scores):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env", default="Breakout-MinAtar")
    parser.add_argument("--steps", type=float, default=500_000)
    parser.add_argument("--num-envs", type=int, default=32)
    parser.add_argument("--lr", type=float, default=2e-3)
    parser.add_argument("--seed", type=int, default=0)
    train(**vars(parser.parse_args()))
