"""Refuse a network or a replay buffer that cannot fit, before anything is compiled."""

import os
from collections.abc import Sequence
from typing import Any

import jax

from jaxrl.agents.base import Agent
from jaxrl.errors import ConfigError
from jaxrl.spaces import EnvSpec

MAX_ONE_HOT = 1_000_000  # inputs that the symbols of one observation become


def host_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def device_memory(device: Any) -> int | None:
    """None for a device that uses the host's, or that can only be compiled for."""
    try:
        return (device.memory_stats() or {}).get("bytes_limit")
    except jax.errors.JaxRuntimeError:
        return None


def check_inputs(spec: EnvSpec) -> None:
    inputs = sum(leaf.spec.one_hot_size for leaf in spec.observation.arrays)
    if inputs > MAX_ONE_HOT:
        raise ConfigError(
            f"the observation's symbols would become {inputs:,} one-hot inputs, each with its own "
            f"weights, and the limit is {MAX_ONE_HOT:,}; describe the state by several smaller "
            "symbols (MultiDiscrete), or set obs_kind='numbers' if it is a quantity"
        )


def check_capacity(agent: Agent, devices: Sequence[Any], on_host_env: bool) -> None:
    if not (needed := agent.replay_bytes()):
        return
    in_host = agent.config.replay_storage == "host"
    if in_host and not on_host_env:
        raise ConfigError("replay_storage='host' needs an envpool or gymnasium environment")
    processes = len({device.process_index for device in devices})
    if in_host and processes > 1:
        raise ConfigError("replay_storage='host' works within one process only")
    local = next(device for device in devices if device.process_index == jax.process_index())
    limit = device_memory(local)
    if in_host or limit is None:
        room, where, advice = host_memory() * processes, "this machine has", ""
    else:
        room, where = limit * len(devices), "the devices have"
        advice = ", use more devices, or set replay_storage='host'"
    if needed > 0.95 * room:
        raise ConfigError(
            f"replay_capacity={agent.config.replay_capacity:,} needs {needed / 1e9:.1f} GB, but "
            f"{where} {room / 1e9:.1f} GB; lower it{advice}"
        )
