"""From a config to its `Train`, on the runner that suits it."""

import dataclasses
import warnings

from jaxrl.config import Config
from jaxrl.envs.base import HostSource
from jaxrl.envs.lookup import find_env
from jaxrl.runners.asynchronous.runner import AsyncRunner
from jaxrl.runners.devices.placement import Placement, idle_gpu_notice
from jaxrl.runners.runner import Runner
from jaxrl.runners.synchronous.compiled import CompiledRunner
from jaxrl.runners.synchronous.host import HostRunner
from jaxrl.runners.train import Train
from jaxrl.spaces import Observation


def placement_of(config: Config, axis_name: str | None = None) -> Placement:
    if config.platform is None and (notice := idle_gpu_notice()):
        warnings.warn(notice, stacklevel=3)
    return Placement(config, axis_name)


def train_on(config: Config, placement: Placement, stored: Observation | None = None) -> Train:
    """The training of `config` on given devices.

    A run that resumes passes its `stored` observation, and goes on reading it as it did.
    """
    with placement.as_default():
        source = find_env(config)
        if stored is None:
            source.refuse_ignored_options()
        elif stored.unread == source.spec.observation.unread:
            source.spec = dataclasses.replace(source.spec, observation=stored)
        config = config.resolve(source.spec.traits, placement.platform)
        runner: type[Runner] = HostRunner if isinstance(source, HostSource) else CompiledRunner
        runner = AsyncRunner if config.asynchronous else runner
        return Train(config, runner(config, source, placement))
