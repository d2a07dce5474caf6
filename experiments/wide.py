"""Time every feature, small and with ten times the environments, through each interface.

    python experiments/wide.py [NAME...]

For each it prints the bare loop's steps per second, and what `jaxrl.run` and `jaxrl train` add to
their chunks: logging, progress and the best policy. That share comes from within each run, so the
machine's drift does not enter it.
"""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np
from own_environment import Vault

import jaxrl
import jaxrl.cli

gymnasium.register("Vault-v0", Vault)
SHORT = {"rollout_length": 16, "num_epochs": 1}
DQN = {"agent": "dqn", "learning_starts": 0, "replay_capacity": 50_000}
FEATURES: dict[str, dict[str, Any]] = {
    "acrobot": {"env": "Acrobot-v1"},
    "seaquest-minatar": {"env": "Seaquest-MinAtar"},
    "qbert-64x96": {"env": "Qbert-v5", "image_size": [64, 96]} | SHORT,
    "resnet": {"env": "Boxing-v5", "network": "impala", "image_size": 64} | SHORT,
    "lstm": {"env": "MemoryChain-bsuite", "recurrent": "lstm"},
    "gru": {"env": "MemoryChain-bsuite", "recurrent": "gru"},
    "dict-gymnasium": {"env": "gymnasium:Vault-v0"},
    "dict-envpool": {"env": "envpool:CheetahRun-v1"},
    "mujoco": {"env": "envpool:Walker2d-v4"},
    "gymnasium": {"env": "gymnasium:Acrobot-v1"},
    "dqn": DQN | {"env": "Asterix-MinAtar"},
    "prioritized": DQN | {"env": "Asterix-MinAtar", "prioritized": True},
    "categorical": DQN | {"env": "Asterix-MinAtar", "num_atoms": 51},
    "device-replay": DQN | {"env": "Enduro-v5", "image_size": 42},
    "host-replay": DQN | {"env": "Enduro-v5", "image_size": 42, "replay_storage": "host"},
    "a3c": {"agent": "a3c", "env": "envpool:Acrobot-v1"},
}


def each(call: Callable[[], Any], count: int) -> float:
    """Seconds per call, after a first one."""
    call()
    began = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - began) / count


def added(run_dir: Path) -> float:
    first, *records = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    steps = np.diff([record["step"] for record in (first, *records)])
    stepping = (steps / [record["steps_per_second"] for record in records]).sum()
    return (records[-1]["elapsed"] - first["elapsed"]) / stepping - 1


def measure(settings: dict[str, Any], folder: Path) -> str:
    train = jaxrl.make_train(settings | {"total_steps": 10**9})
    state = train.init(jax.random.key(0))

    def chunk() -> None:
        nonlocal state
        state, _ = train.step(state)

    size = train.updates_per_chunk * train.config.rollout_size
    speed = size / each(chunk, 2)
    settings = settings | {"total_steps": 3 * size}
    jaxrl.run(settings, folder / "run", quiet=True)
    (folder / "config.yaml").write_text(json.dumps(settings))
    with (folder / "output").open("w") as output, contextlib.redirect_stderr(output):
        jaxrl.cli.main(["train", str(folder / "config.yaml"), "--run-dir", str(folder / "cli")])
    shares = f"run +{added(folder / 'run'):.1%}, command +{added(folder / 'cli'):.1%}"
    return f"{speed:,.0f} steps/s; {shares}; {jaxrl.profile(settings, 1)[0].summary}"


def use(name: str) -> str:
    train = jaxrl.make_train(jaxrl.preset(name))
    state = train.init(jax.random.key(0))
    policy, obs = train.policy(state), np.asarray(state.actors.obs[:1])
    text = f"act {each(lambda: np.asarray(policy.act(obs)), 500) * 1e6:,.0f} us"
    for episodes in (3, 30) if train.spec.atari else (100, 1000):
        seconds = each(lambda episodes=episodes: jaxrl.evaluate(policy, episodes), 1)
        text += f"; {episodes} episodes in {seconds:.2f} s"
    return text


if __name__ == "__main__":
    jaxrl.cache_compilations()
    for name in sys.argv[1:] or [*FEATURES, "ppo-cartpole", "ppo-pong"]:
        if name not in FEATURES:
            print(f"{name}: {use(name)}", flush=True)
            continue
        for num_envs in (8, 80):
            with tempfile.TemporaryDirectory() as folder:
                settings = {"agent": "ppo", "num_envs": num_envs} | FEATURES[name]
                # Log points come at least five times as often as they would in a real run.
                slow = "image_size" in settings or settings["agent"] == "dqn"
                settings["log_every"] = 640 if slow else 2048 if "gymnasium" in name else 10_240
                print(f"{name}, {num_envs} envs: {measure(settings, Path(folder))}", flush=True)
