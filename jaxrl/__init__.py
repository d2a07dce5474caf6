"""Fast reinforcement learning in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrl import agents as agents
    from jaxrl import keys as keys
    from jaxrl import losses as losses
    from jaxrl import networks as networks
    from jaxrl import replay as replay
    from jaxrl import spaces as spaces
    from jaxrl import types as types
    from jaxrl.agents.agent import Agent as Agent
    from jaxrl.agents.make import make_agent as make_agent
    from jaxrl.agents.own_loss import LossInputs as LossInputs
    from jaxrl.axis import Axis as Axis
    from jaxrl.config import A2CConfig as A2CConfig
    from jaxrl.config import A3CConfig as A3CConfig
    from jaxrl.config import Config as Config
    from jaxrl.config import DQNConfig as DQNConfig
    from jaxrl.config import IMPALAConfig as IMPALAConfig
    from jaxrl.config import PPOConfig as PPOConfig
    from jaxrl.config import PQNConfig as PQNConfig
    from jaxrl.config import SACConfig as SACConfig
    from jaxrl.config.fields import setting as setting
    from jaxrl.config.registry import register_agent as register_agent
    from jaxrl.config.trials import Trial as Trial
    from jaxrl.config.types import Schedule as Schedule
    from jaxrl.envs.check import check_env as check_env
    from jaxrl.errors import ActorTimeout as ActorTimeout
    from jaxrl.errors import CheckpointError as CheckpointError
    from jaxrl.errors import ConfigError as ConfigError
    from jaxrl.errors import NonFiniteError as NonFiniteError
    from jaxrl.presets import preset as preset
    from jaxrl.replay.trajectory import Trajectory as Trajectory
    from jaxrl.rllib.files import from_rllib as from_rllib
    from jaxrl.runners.acting.environments import make_envs as make_envs
    from jaxrl.runners.acting.rollout import rollout as rollout
    from jaxrl.runners.devices.cluster import join_cluster as join_cluster
    from jaxrl.runs.cache import cache_compilations as cache_compilations
    from jaxrl.runs.make import make_train as make_train
    from jaxrl.runs.policies.evaluation import evaluate as evaluate
    from jaxrl.runs.policies.loading import export_policy as export_policy
    from jaxrl.runs.policies.loading import load_policy as load_policy
    from jaxrl.runs.policies.video import record_video as record_video
    from jaxrl.runs.profiling.profile import profile as profile
    from jaxrl.runs.run import run as run
    from jaxrl.runs.storage.checkpoint import restore_state as restore_state
    from jaxrl.runs.storage.checkpoint import save_state as save_state
    from jaxrl.sources import load_config as load_config
    from jaxrl.sources import load_trials as load_trials
    from jaxrl.spaces import EnvSpec as EnvSpec
    from jaxrl.sweeps.plot import plot as plot
    from jaxrl.sweeps.sweep import run_trials as run_trials
    from jaxrl.sweeps.sweep import sweep as sweep

# Names load on first use, so that `jaxrl --help` does not wait for JAX.
_MODULES = ("agents", "keys", "losses", "networks", "replay", "spaces", "types")
_HOMES = {
    "A2CConfig": "config",
    "A3CConfig": "config",
    "ActorTimeout": "errors",
    "Agent": "agents.agent",
    "Axis": "axis",
    "CheckpointError": "errors",
    "Config": "config",
    "ConfigError": "errors",
    "DQNConfig": "config",
    "EnvSpec": "spaces",
    "IMPALAConfig": "config",
    "LossInputs": "agents.own_loss",
    "NonFiniteError": "errors",
    "PPOConfig": "config",
    "PQNConfig": "config",
    "SACConfig": "config",
    "Schedule": "config.types",
    "Trajectory": "replay.trajectory",
    "Trial": "config.trials",
    "cache_compilations": "runs.cache",
    "check_env": "envs.check",
    "evaluate": "runs.policies.evaluation",
    "export_policy": "runs.policies.loading",
    "from_rllib": "rllib.files",
    "join_cluster": "runners.devices.cluster",
    "load_config": "sources",
    "load_policy": "runs.policies.loading",
    "load_trials": "sources",
    "make_agent": "agents.make",
    "make_envs": "runners.acting.environments",
    "make_train": "runs.make",
    "plot": "sweeps.plot",
    "preset": "presets",
    "profile": "runs.profiling.profile",
    "record_video": "runs.policies.video",
    "register_agent": "config.registry",
    "restore_state": "runs.storage.checkpoint",
    "rollout": "runners.acting.rollout",
    "run": "runs.run",
    "run_trials": "sweeps.sweep",
    "save_state": "runs.storage.checkpoint",
    "setting": "config.fields",
    "sweep": "sweeps.sweep",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxrl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
