"""Fast reinforcement learning in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrl.agents.own_loss import LossInputs as LossInputs
    from jaxrl.config import A2CConfig as A2CConfig
    from jaxrl.config import A3CConfig as A3CConfig
    from jaxrl.config import DQNConfig as DQNConfig
    from jaxrl.config import IMPALAConfig as IMPALAConfig
    from jaxrl.config import PPOConfig as PPOConfig
    from jaxrl.config import load_config as load_config
    from jaxrl.config.trials import Trial as Trial
    from jaxrl.envs.check import check_env as check_env
    from jaxrl.errors import ActorTimeout as ActorTimeout
    from jaxrl.errors import CheckpointError as CheckpointError
    from jaxrl.errors import ConfigError as ConfigError
    from jaxrl.errors import NonFiniteError as NonFiniteError
    from jaxrl.presets import preset as preset
    from jaxrl.rllib.files import from_rllib as from_rllib
    from jaxrl.runners.cluster import join_cluster as join_cluster
    from jaxrl.runners.make import make_train as make_train
    from jaxrl.runs.cache import cache_compilations as cache_compilations
    from jaxrl.runs.evaluation import evaluate as evaluate
    from jaxrl.runs.loading import export_policy as export_policy
    from jaxrl.runs.loading import load_policy as load_policy
    from jaxrl.runs.profiling import profile as profile
    from jaxrl.runs.run import run as run
    from jaxrl.runs.storage.checkpoint import restore_state as restore_state
    from jaxrl.runs.storage.checkpoint import save_state as save_state
    from jaxrl.runs.video import record_video as record_video
    from jaxrl.sweeps.plot import plot as plot
    from jaxrl.sweeps.sweep import run_trials as run_trials
    from jaxrl.sweeps.sweep import sweep as sweep

# Names load on first use, so that `jaxrl --help` does not wait for JAX.
_HOMES = {
    "A2CConfig": "config",
    "A3CConfig": "config",
    "ActorTimeout": "errors",
    "CheckpointError": "errors",
    "ConfigError": "errors",
    "DQNConfig": "config",
    "IMPALAConfig": "config",
    "LossInputs": "agents.own_loss",
    "NonFiniteError": "errors",
    "PPOConfig": "config",
    "Trial": "config.trials",
    "cache_compilations": "runs.cache",
    "check_env": "envs.check",
    "evaluate": "runs.evaluation",
    "export_policy": "runs.loading",
    "from_rllib": "rllib.files",
    "join_cluster": "runners.cluster",
    "load_config": "config",
    "load_policy": "runs.loading",
    "make_train": "runners.make",
    "plot": "sweeps.plot",
    "preset": "presets",
    "profile": "runs.profiling",
    "record_video": "runs.video",
    "restore_state": "runs.storage.checkpoint",
    "run": "runs.run",
    "run_trials": "sweeps.sweep",
    "save_state": "runs.storage.checkpoint",
    "sweep": "sweeps.sweep",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
