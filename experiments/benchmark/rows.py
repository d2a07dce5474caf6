"""The work of each row: equal networks, batch sizes, update counts and learning settings."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jaxrl
from benchmark import ours, peers, released
from benchmark.contest import Contender
from jaxrl.config import Config

Row = dict[str, Callable[[], Contender]]
"""The first contender is compared with the last."""

CARTPOLE, MINATAR, CHEETAH = "CartPole-v1", "Breakout-MinAtar", "HalfCheetah-v4"


class Work(NamedTuple):
    """The same training for jaxrl and for Rejax."""

    config: Config
    rejax: dict[str, Any]


def ppo(env: str, num_envs: int, minibatches: int) -> Work:
    same = {"env": env, "num_envs": num_envs, "num_epochs": 4, "max_grad_norm": 0.5}
    config = jaxrl.PPOConfig(
        **same,
        rollout_length=128,
        minibatch_size=num_envs * 128 // minibatches,
        network="mlp",
        activation="tanh",
        shared_network=False,
        normalize_obs=False,
        normalize_rewards=False,
        clip_value=0.2,
        lr=2.5e-4,
        optimizer_eps=1e-8,
    )
    network = {"activation": "tanh", "hidden_layer_sizes": (64, 64)}
    theirs = {"num_steps": 128, "num_minibatches": minibatches, "learning_rate": 2.5e-4}
    return Work(config, {"algorithm": "PPO", "agent_kwargs": network} | same | theirs)


def dqn(env: str, num_envs: int, batch_size: int, exploring: int) -> Work:
    """Epsilon falls over `exploring` steps."""
    same = {"env": env, "num_envs": num_envs, "batch_size": batch_size, "max_grad_norm": 10}
    config = jaxrl.DQNConfig(
        **same,
        replay_ratio=batch_size / num_envs,
        replay_capacity=131_072,
        learning_starts=1000,
        network="mlp",
        layer_norm=False,
        normalize_obs=False,
        normalize_rewards=False,
        n_step=1,
        lr=3e-4,
        optimizer_eps=1e-8,
        huber_delta=None,
        epsilon=[[0, 1], [exploring, 0.05]],
    )
    theirs = {"fill_buffer": 1000, "target_update_freq": 1000, "polyak": 0.0}
    return Work(
        config, {"algorithm": "DQN", "agent_kwargs": {"activation": "relu"}} | same | theirs
    )


def pqn(env: str, length: int) -> Work:
    """The published settings for MinAtar, with schedules over `length` steps."""
    same = {"env": env, "num_envs": 128, "num_epochs": 2, "max_grad_norm": 10}
    config = jaxrl.PQNConfig(
        **same,
        rollout_length=32,
        minibatch_size=128,
        network="minatar",
        optimizer="radam",
        optimizer_eps=1e-8,
        normalize_rewards=False,
        trace_lambda=0.65,
        lr=[[0, 5e-4], [length, 0]],
        epsilon=[[0, 1], [length // 10, 0.05]],
    )
    theirs = {"num_steps": 32, "num_minibatches": 32, "learning_rate": 5e-4, "td_lambda": 0.65}
    return Work(
        config, {"algorithm": "PQN", "layers": (128,), "run_length": length} | same | theirs
    )


G7, G9, G9_WIDE = ppo(CARTPOLE, 4, 4), ppo(MINATAR, 64, 8), ppo(MINATAR, 4096, 8)
G10_CARTPOLE, G10_MINATAR = dqn(CARTPOLE, 10, 128, 10_000), dqn(MINATAR, 128, 256, 2**20 // 10)
SMALL_NETWORKS = {
    "G7 PPO CartPole": G7,
    "G9 PPO MinAtar, 64 envs": G9,
    "G9 PPO MinAtar, 4096 envs": G9_WIDE,
    "G10 DQN CartPole": G10_CARTPOLE,
    "G10 DQN MinAtar": G10_MINATAR,
}


def beside_rejax(work: Work, steps: int, seeds: int = 1) -> Row:
    return {
        "jaxrl": partial(ours.train, work.config, steps, seeds),
        "Rejax": partial(peers.rejax_contender, steps, seeds, **work.rejax),
    }


def placed(work: Work, steps: int, platforms: tuple[str, ...]) -> Row:
    """Where `jaxrl train` puts a run, beside each back end."""
    return {
        "default placement": partial(ours.placed, work.config, steps),
        **{x: partial(ours.train, work.config.replace(platform=x), steps) for x in platforms},
    }


def a2c_pong(steps: int) -> Row:
    """It has no score: in the steps that the peer has time for, nothing learns Pong."""
    config = jaxrl.A2CConfig(env="Pong-v5", num_envs=16, rollout_length=5)
    return {
        "jaxrl": partial(ours.train, config, steps, scored=False),
        "SB3": partial(peers.sb3_a2c, steps),
    }


def dqn_pong(steps: int) -> Row:
    config = jaxrl.preset("dqn-atari", num_envs=1, rollout_length=4, max_grad_norm=10)
    config = config.replace(replay_capacity=20_000, learning_starts=100, epsilon=0.05)
    return {
        "jaxrl": partial(ours.train, config, steps, scored=False),
        "SB3": partial(peers.sb3_dqn, steps),
    }


def sac_cheetah(steps: int) -> Row:
    """The paper's settings, which are SBX's defaults."""
    config = jaxrl.preset("sac-paper", env=f"envpool:{CHEETAH}", learning_starts=100)
    return {
        "jaxrl": partial(ours.train, config, steps, scored=False),
        "SBX": partial(peers.sbx_sac, CHEETAH, steps, episodes=0),
    }


def beside_emulator(config: Config, steps: int, alone: str = "emulator") -> Row:
    return {
        "jaxrl": partial(ours.train, config, steps, scored=False),
        f"{alone} alone": partial(getattr(peers, alone), config.num_envs, steps),
    }


def beside_release(steps: int, **settings: Any) -> Row:
    return {
        "jaxrl": partial(released.train, False, settings, steps),
        released.COMMIT: partial(released.train, True, settings, steps),
    }


def impala_pong(steps: int) -> Row:
    """Each agent has its default batch."""
    configs = jaxrl.IMPALAConfig(env="Pong-v5"), jaxrl.A2CConfig(env="Pong-v5")
    return {x.agent: partial(ours.train, x, steps, scored=False) for x in configs}


def precisions(config: Config, steps: int) -> Row:
    kinds = "bfloat16", "float32"
    return {x: partial(ours.train, config.replace(precision=x), steps) for x in kinds}


def replay_sizes(prioritized: bool) -> Row:
    config = jaxrl.DQNConfig(env=MINATAR, network="mlp", prioritized=prioritized)
    return {
        f"{size:,}": partial(
            ours.train, config.replace(replay_capacity=size), 100_000, scored=False
        )
        for size in (10**6, 10**4)
    }


def update_rates(steps: int) -> Row:
    """A gradient step for every eighth rollout, beside none and one for each."""
    config = G10_CARTPOLE.config
    configs = {
        "every eighth": config.replace(replay_ratio=config.replay_ratio / 8),
        "none": config.replace(learning_starts=10**9),
        "each": config,
    }
    return {name: partial(ours.train, x, steps, scored=False) for name, x in configs.items()}


def scaled(config: Config, steps: int, devices: int, batch: str) -> Row:
    """Each device has the environments and the `batch` that one alone has."""
    sizes = {name: devices * getattr(config, name) for name in ("num_envs", batch)}
    wide = config.replace(devices=devices, **sizes)
    return {
        f"{devices} devices": partial(ours.train, wide, devices * steps, scored=False),
        "1 device": partial(ours.train, config, steps, scored=False),
    }


CPU_ROWS: dict[str, Row] = {
    "C1 PPO CartPole": beside_rejax(G7, 2**18),
    "C1 PPO MinAtar": beside_rejax(G9, 2**18),
    "C2 DQN CartPole": beside_rejax(G10_CARTPOLE, 100_000),
    "C2 DQN MinAtar": beside_rejax(dqn(MINATAR, 128, 256, 2**18 // 10), 2**18),
    "C3 A2C Pong": a2c_pong(2400),
    "C3 DQN Pong": dqn_pong(400),
    "C5 PPO Pong": beside_release(1024, agent="ppo", env="Pong-v5"),
    "C6 PQN MinAtar": beside_rejax(pqn(MINATAR, 2**19), 2**16),
    "C6 SAC HalfCheetah": sac_cheetah(1000),
    "CA A3C CartPole": beside_release(32_000, agent="a3c", env=CARTPOLE),
    "CA IMPALA CartPole": beside_release(32_000, agent="impala", env=CARTPOLE),
    "CI IMPALA beside A2C, Pong": impala_pong(5120),
    "CL LSTM": beside_release(8192, agent="ppo", env="MemoryChain-bsuite", recurrent="lstm"),
    "CB bfloat16, PPO MinAtar": precisions(jaxrl.preset("ppo-minatar-spaceinvaders"), 2**17),
    "CF fractional update rate": update_rates(100_000),
    "CR uniform replay": replay_sizes(False),
    "CR prioritized replay": replay_sizes(True),
}


class Race(NamedTuple):
    """A preset against a peer, with the terms of `contest.race`."""

    row: Row
    steps: int
    goal: float | None = None


def pqn_race(game: str, turn: int = 2**18, turns: int = 19) -> Race:
    """Rejax takes 5M steps."""
    config = jaxrl.preset(f"pqn-minatar-{game}")
    row = beside_rejax(pqn(config.env, turns * turn), turn)
    return Race(
        row | {"jaxrl": partial(ours.train, config, turn, length=config.total_steps)}, turns * turn
    )


def sac_race(turn: int = 5000, episodes: int = 8) -> Race:
    config = jaxrl.preset("sac-halfcheetah")
    row = {
        "jaxrl": partial(ours.train, config, turn, episodes=episodes, length=config.total_steps),
        "SBX": partial(peers.sbx_sac, CHEETAH, turn, episodes),
    }
    return Race(row, 10**6, 5000)


RACES = {
    "T2 PQN Breakout": pqn_race("breakout"),
    "T2 PQN SpaceInvaders": pqn_race("spaceinvaders"),
    "T3 SAC HalfCheetah": sac_race(),
}


def gpu_rows(rehearsal: bool = False, devices: int = 1) -> dict[str, Row]:
    """In a rehearsal they are small enough for a CPU. Several `devices` add the scaling rows."""

    def pick(real: Any, small: Any) -> Any:
        return small if rehearsal else real

    def atari(preset: str, **changes: int) -> Config:
        small = {"num_envs": 8, "minibatch_size": 256} if "ppo" in preset else {"num_envs": 8}
        return jaxrl.preset(preset, **pick(changes, small | {"image_size": 42, "network": [16]}))

    wide, platforms = pick(G9_WIDE, ppo(MINATAR, 128, 8)), pick(("cpu", "gpu"), ("cpu",))
    many, few = atari("ppo-pong", num_envs=128, minibatch_size=4096), atari("ppo-pong", num_envs=8)
    impala, speed_run = atari("impala-atari", num_envs=128), atari("dqn-pong")
    found = {
        "G2 PPO Pong, 128 envs": beside_emulator(many, pick(2**16, 1024)),
        "G2 IMPALA Pong": beside_emulator(impala, pick(2**16, 1024), "async_emulator"),
        "G3 PPO Pong, 8 envs": beside_emulator(few, pick(2**14, 1024)),
        "G4 A2C Pong": a2c_pong(pick(8000, 160)),
        "G5 DQN Pong, 1 env": dqn_pong(pick(2000, 120)),
        "G6 DQN Pong, 32 envs": beside_emulator(speed_run, pick(2**15, 1024)),
        "G7 PPO CartPole": beside_rejax(G7, pick(2**18, 2**12)),
        "G8 PPO CartPole, 512 seeds": beside_rejax(G7, pick(2**17, 2**12), pick(512, 2)),
        "G9 PPO MinAtar, 64 envs": beside_rejax(G9, pick(2**20, 2**14)),
        "G9 PPO MinAtar, 4096 envs": beside_rejax(wide, pick(2**24, 2**14)),
        "G10 DQN CartPole": beside_rejax(G10_CARTPOLE, pick(100_000, 2000)),
        "G10 DQN MinAtar": beside_rejax(G10_MINATAR, pick(2**20, 2**12)),
        "G11 PQN MinAtar": beside_rejax(pqn(MINATAR, 2**22), pick(2**20, 2**12)),
        "GB bfloat16, DQN Pong": precisions(speed_run, pick(2**16, 1024)),
        "GP placement of G7": placed(G7, pick(2**18, 2**12), platforms),
        "GP placement of G9": placed(G9, pick(2**18, 2**14), platforms),
        "GP placement of G10, CartPole": placed(G10_CARTPOLE, pick(10**5, 2000), platforms),
        "GP placement of G10, MinAtar": placed(G10_MINATAR, pick(2**18, 2**12), platforms),
    }
    if devices > 1:
        found |= {
            "GS PPO MinAtar": scaled(wide.config, pick(2**24, 2**14), devices, "minibatch_size"),
            "GS DQN Pong": scaled(speed_run, pick(2**15, 1024), devices, "batch_size"),
        }
    return found
