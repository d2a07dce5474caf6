"""What every runner does: check a config, make its agent, and start a run."""

import functools
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from jaxrl import keys
from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.counter import Counter
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.envs.lookup import Source
from jaxrl.errors import ConfigError
from jaxrl.replay.storage import sizes
from jaxrl.runners.acting.environments import start_actors
from jaxrl.runners.agent import hparams
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.devices.capacity import check_capacity, check_inputs
from jaxrl.runners.devices.placement import Placement, platforms
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.summary import EPISODE_METRICS, Summary, updates_due
from jaxrl.types import Schedules, Tree


class Runner(ABC):
    """The programs of a resolved config, which runs with other seeds and numbers can share.

    Attributes:
        per_env_bytes: The size of the agent's `per_env` on the devices, and on the host.
        updates_per_chunk: Rollouts in each call of `step` but the last.
        due: Maps the state's step to the rollouts in its next chunk. It is a program of its own,
            so that runs of any length find the others in the compilation cache.
    """

    def __init__(self, config: Config, source: Source, placement: Placement) -> None:
        self.config, self.source, self.placement = config, source, placement
        config.check_devices(config.devices)
        check_inputs(source.spec)
        self.setup = Setup.of(config, source.spec, placement.platform)
        learner, per_env = self.setup.shapes()
        if self.setup.is_users:
            self.setup.try_policy(learner)
        check_capacity(config, per_env, placement.devices, isinstance(source, HostSource))
        self.per_env_bytes = sizes(per_env)
        if self.calls_back and "cpu" not in platforms():
            chosen = jax.config.values["jax_platforms"]
            raise ConfigError(
                "gymnasium and replay on the host also need JAX's CPU back end, which "
                f"JAX_PLATFORMS={chosen} leaves out; set JAX_PLATFORMS={chosen},cpu"
            )

        slow = "pixels" in source.spec.traits or isinstance(source, GymnasiumSource)
        limits = (10_000 if slow else 100_000, config.checkpoint_every, config.eval_every)
        wanted = max(config.total_steps / 50, self._least_period())
        period = config.log_every or min(wanted, *filter(None, limits))
        self.updates_per_chunk = max(1, round(period / config.rollout_size))
        self.due = jax.jit(functools.partial(updates_due, config, self.updates_per_chunk))
        self._prepare()

    @property
    def calls_back(self) -> bool:
        """Whether its programs call Python, for which JAX puts their arguments on the CPU."""
        python = isinstance(self.source, GymnasiumSource) and not self.config.asynchronous
        return python or self.per_env_bytes[1] > 0

    def init(self, key: jax.Array, schedules: Schedules, compile_step: bool = False) -> TrainState:
        """With `compile_step`, the programs of `step` compile while the start is being lowered."""
        self._check_start(key, schedules)
        host, start = self._open(key), self._start_program()
        given = key, schedules, host and self.placement.from_local(host.first_obs)
        if compile_step and not hparams.under_transform(given):
            layout = partition(self.placement.axis.name)
            like = self.placement.as_results(start.eval_shape(*given), layout)
            programs = self.lower(like.replace(host=host))
            # XLA lets go of the interpreter. Two compilations at once would take more memory.
            with ThreadPoolExecutor(1, "jaxrl-compile") as thread:
                compiled = thread.map(jax.stages.Lowered.compile, programs)
                start.lower(*given)
                list(compiled)
        return start(*given).replace(host=host)

    @abstractmethod
    def step(self, state: TrainState) -> tuple[TrainState, Summary]: ...

    @abstractmethod
    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        """The programs that `step` runs, the learner's last. `state` may be abstract."""

    def compile(self, state: TrainState) -> jax.stages.Compiled:
        """Compile `step` now rather than in its first call; returns the learner's program."""
        with self.placement.as_default():
            return [lowered.compile() for lowered in self.lower(state)][-1]

    def abstract_state(self) -> TrainState:
        """What `init` would give, as shapes and shardings. Nothing runs on the run's devices."""
        key, schedules = jax.random.key(0), hparams.initial(self.config)
        host = self._open(key)
        shapes = jax.eval_shape(self._start_program(), key, schedules, host and host.first_obs)
        layout = partition(self.placement.axis.name)
        return self.placement.abstract(shapes, layout).replace(host=host)

    @abstractmethod
    def _prepare(self) -> None:
        """Check and set up what is particular to the runner."""

    @abstractmethod
    def _check_start(self, key: jax.Array, schedules: Schedules) -> None:
        """Refuse a transform that this runner cannot train under."""

    def _open(self, key: jax.Array) -> Any:
        """The state's `host`: the part of a run that lives outside its arrays."""
        return None

    def _least_period(self) -> int:
        """The fewest steps per chunk that suit the runner."""
        return 1

    def _start_program(self) -> Any:
        """(key, schedules, the first observations if they come from the host) -> state.

        Each call makes a new one, so that replay on the host is one run's own.
        """
        setup, axis, whole = self.setup, self.placement.axis, PartitionSpec()
        reset = None if isinstance(self.source, HostSource) else self.source.reset

        def start(key: jax.Array, schedules: Schedules, first_obs: Tree) -> TrainState:
            return _start(setup, axis, key, schedules, reset or first_obs)

        takes = (whole, whole, PartitionSpec(axis.name))
        return self.placement.compile(start, takes, partition(axis.name))


def _start(setup: Setup, axis: Axis, key: jax.Array, given: Schedules, first: Tree) -> TrainState:
    """One device's share of the first state."""
    setup.config.check_devices(axis.size)
    words, schedules = axis.first((keys.stream(key), given))
    _, (agent_key, env_key) = keys.advance(words, 2)
    agent, count, step = setup.agent, setup.config.num_envs // axis.size, Counter.of(0)
    now = hparams.at_step(schedules, step)
    learner, per_env = agent.init(agent_key, now, count)
    first = functools.partial(first, hparams=now) if callable(first) else first
    ids = axis.index * count + jnp.arange(count)
    actors = start_actors(env_key, ids, first, agent.initial_carry(count))
    last = {name: jnp.float32(0) for name in EPISODE_METRICS}
    return TrainState(step, schedules, learner, agent.reset(per_env, actors.obs), actors, last)
