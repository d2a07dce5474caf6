"""The work of each row: equal networks, batch sizes, update counts and learning settings."""

from collections.abc import Callable
from functools import partial

import jaxrl
from benchmark import ours, peers
from benchmark.contest import Contender

Row = dict[str, Callable[[], Contender]]
"""The first contender is compared with the last."""


def placed(config: jaxrl.PPOConfig | jaxrl.DQNConfig, steps: int) -> Row:
    """Where `jaxrl train` puts a run, beside each back end."""
    return {
        "default placement": partial(ours.placed, config, steps),
        **{x: partial(ours.train, config.replace(platform=x), steps) for x in ("cpu", "gpu")},
    }


def ppo_config(env: str, num_envs: int, minibatches: int) -> jaxrl.PPOConfig:
    return jaxrl.PPOConfig(
        env=env,
        num_envs=num_envs,
        rollout_length=128,
        num_epochs=4,
        minibatch_size=num_envs * 128 // minibatches,
        network="mlp",
        activation="tanh",
        shared_network=False,
        normalize_obs=False,
        normalize_rewards=False,
        clip_value=0.2,
        lr=2.5e-4,
    )


def ppo(env: str, num_envs: int, minibatches: int, steps: int, seeds: int = 1) -> Row:
    return {
        "jaxrl": partial(ours.train, ppo_config(env, num_envs, minibatches), steps, seeds),
        "Rejax": partial(peers.rejax_ppo, env, num_envs, minibatches, steps, seeds),
    }


def dqn_config(env: str, num_envs: int, batch_size: int, steps: int) -> jaxrl.DQNConfig:
    return jaxrl.DQNConfig(
        env=env,
        num_envs=num_envs,
        batch_size=batch_size,
        replay_ratio=batch_size / num_envs,
        replay_capacity=131_072,
        learning_starts=1000,
        network="mlp",
        layer_norm=False,
        n_step=1,
        lr=3e-4,
        huber_delta=None,
        epsilon=[[0, 1], [steps // 10, 0.05]],
    )


def dqn(env: str, num_envs: int, batch_size: int, steps: int) -> Row:
    return {
        "jaxrl": partial(ours.train, dqn_config(env, num_envs, batch_size, steps), steps),
        "Rejax": partial(peers.rejax_dqn, env, steps, num_envs=num_envs, batch_size=batch_size),
    }


def a2c_pong(steps: int, scored: bool) -> Row:
    config = jaxrl.A2CConfig(env="Pong-v5", num_envs=16, rollout_length=5)
    return {
        "jaxrl": partial(ours.train, config, steps, scored=scored),
        "SB3": partial(peers.sb3_a2c, steps, scored),
    }


def dqn_pong(steps: int, scored: bool) -> Row:
    config = jaxrl.preset("dqn-atari", num_envs=1, rollout_length=4, max_grad_norm=10)
    config = config.replace(replay_capacity=20_000, learning_starts=100, epsilon=0.05)
    return {
        "jaxrl": partial(ours.train, config, steps, scored=scored),
        "SB3": partial(peers.sb3_dqn, steps, scored),
    }


def beside_emulator(preset: str, steps: int, alone: str = "emulator", **changes: int) -> Row:
    config = jaxrl.preset(preset, **changes)
    return {
        "jaxrl": partial(ours.train, config, steps),
        f"{alone} alone": partial(getattr(peers, alone), config.num_envs, steps),
    }


def precisions(preset: str, steps: int, seeds: int) -> Row:
    return {
        x: partial(ours.train, jaxrl.preset(preset, precision=x), steps, seeds)
        for x in ("bfloat16", "float32")
    }


def replay_sizes(prioritized: bool) -> Row:
    config = jaxrl.DQNConfig(env="Breakout-MinAtar", network="mlp", prioritized=prioritized)
    return {
        f"{size:,}": partial(
            ours.train, config.replace(replay_capacity=size), 100_000, scored=False
        )
        for size in (10**6, 10**4)
    }


CARTPOLE, MINATAR = "CartPole-v1", "Breakout-MinAtar"
ROWS: dict[str, Row] = {
    "C1 PPO CartPole": ppo(CARTPOLE, 4, 4, 2**18),
    "C1 PPO MinAtar": ppo(MINATAR, 64, 8, 2**18),
    "C2 DQN CartPole": dqn(CARTPOLE, 10, 128, 100_000),
    "C2 DQN MinAtar": dqn(MINATAR, 128, 256, 2**18),
    # In the few thousand steps that a CPU has time for, no agent has begun to learn Pong.
    "C3 A2C Pong": a2c_pong(2400, scored=False),
    "C3 DQN Pong": dqn_pong(400, scored=False),
    "CB bfloat16, PPO MinAtar": precisions("ppo-minatar-spaceinvaders", 2**17, 1),
    "CR uniform replay": replay_sizes(False),
    "CR prioritized replay": replay_sizes(True),
    "G2 PPO Pong, 128 envs": beside_emulator("ppo-pong", 2**16, num_envs=128, minibatch_size=4096),
    "G2 IMPALA Pong": beside_emulator("impala-atari", 2**16, "async_emulator", num_envs=128),
    "G3 PPO Pong, 8 envs": beside_emulator("ppo-pong", 2**14, num_envs=8),
    "G4 A2C Pong": a2c_pong(16_000, scored=True),
    "G5 DQN Pong, 1 env": dqn_pong(4000, scored=True),
    "G6 DQN Pong, 32 envs": beside_emulator("dqn-pong", 2**15),
    "G7 PPO CartPole": ppo(CARTPOLE, 4, 4, 2**18),
    "G8 PPO CartPole, 512 seeds": ppo(CARTPOLE, 4, 4, 2**17, seeds=512),
    "G9 PPO MinAtar, 64 envs": ppo(MINATAR, 64, 8, 2**20),
    "G9 PPO MinAtar, 4096 envs": ppo(MINATAR, 4096, 8, 2**24),
    "G10 DQN CartPole": dqn(CARTPOLE, 10, 128, 100_000),
    "G10 DQN MinAtar": dqn(MINATAR, 128, 256, 2**20),
    "GB bfloat16, DQN Pong": precisions("dqn-pong", 2**16, 1),
    "GP placement of G7": placed(ppo_config(CARTPOLE, 4, 4), 2**18),
    "GP placement of G9": placed(ppo_config(MINATAR, 64, 8), 2**18),
    "GP placement of G10, CartPole": placed(dqn_config(CARTPOLE, 10, 128, 10**5), 10**5),
    "GP placement of G10, MinAtar": placed(dqn_config(MINATAR, 128, 256, 2**18), 2**18),
}
