"""Training on envpool and gymnasium, whose live environments the state carries along."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import PartitionSpec

from jaxrl import keys
from jaxrl.agents.base import Agent, Metrics
from jaxrl.envs.base import HostSource, Pool
from jaxrl.envs.host import HostEnvs
from jaxrl.errors import ConfigError
from jaxrl.runners import chunk
from jaxrl.runners.collect import group_spans
from jaxrl.runners.hyper import under_transform
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.train import Train


def env_seeds(key: jax.Array, count: int) -> list[int]:
    """Distinct int32 seeds. Starting at a random place keeps runs with near seeds apart."""
    first = int(jax.random.bits(jax.random.fold_in(key, 0x5EED), dtype=np.uint32))
    return [(first + index) % 2**31 for index in range(count)]


def _close(pools: Sequence[Pool]) -> None:
    for pool in pools:
        pool.close()


class Live(Protocol):
    """What a state carries as its `host`: the part of a run that cannot be saved."""

    agent: Agent

    @property
    def first_obs(self) -> Any: ...

    @property
    def restart(self) -> Callable[[TrainState], TrainState]:
        """Moves a restored state to new environments."""

    def close(self) -> None: ...


class Pools:
    """Live environments, in equal shares for their owners: devices or actors.

    They close when the last reference to this object goes.
    """

    def __init__(self, source: HostSource, seeds: list[int], owners: int, groups: int) -> None:
        """Each owner's share is split into `groups` pools."""
        share = len(seeds) // owners
        self._open: list[Pool] = []
        self.close = weakref.finalize(self, _close, self._open)
        for offset in range(0, len(seeds), share):
            for begin, end in group_spans(share, groups):
                self._open.append(source.open(seeds[offset + begin : offset + end]))
        self.first_obs = np.concatenate([pool.reset() for pool in self._open])
        self.by_owner = [self._open[i : i + groups] for i in range(0, len(self._open), groups)]
        self.groups = [[HostEnvs(pool, source.spec) for pool in own] for own in self.by_owner]

    def run(self, program: Callable[..., Any], *args: Any) -> Any:
        """Call a program that steps these pools, and wait for it."""
        if not self.close.alive:
            raise ConfigError("this state's environments are closed; start again from init")
        result = program(*args)
        try:
            jax.block_until_ready(result)
        except KeyboardInterrupt:
            jax.block_until_ready(result)  # freeing a pool that is being stepped would crash
            raise
        for pool in self._open:
            pool.check()
        return result

    def abandon(self, owner: int) -> None:
        """Never close its pools: a thread that hangs inside them would take the process down."""
        self._open[:] = [pool for pool in self._open if pool not in self.by_owner[owner]]


@dataclasses.dataclass(eq=False)
class Host:
    """One run's pools, and the program compiled for them. It implements `Live`."""

    agent: Agent
    pools: Pools
    program: Any
    restart: Callable[[TrainState], TrainState]

    @property
    def first_obs(self) -> np.ndarray:
        return self.pools.first_obs

    def close(self) -> None:
        self.pools.close()


class HostTrain(Train):
    def _prepare(self) -> None:
        assert isinstance(self.source, HostSource)
        share = self.config.num_envs // self.config.devices
        # In a rollout of one step, a second pool would have nothing to step during.
        overlaps = self.source.can_overlap and self.config.rollout_length > 1
        worthwhile = overlaps and self.placement.platform != "cpu"
        self._pools_each = self.config.pools or min(share, 2 if worthwhile else 1)
        self._check(share)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        return [state.host.program.lower(state.replace(host=None))]

    def _init(self, key: jax.Array, settings: dict[str, Any]) -> TrainState:
        if under_transform((key, settings)):
            raise self._not_traceable()
        host = self._open(key, self.agent.attached(self.placement.axis))
        first_obs = self.placement.from_local(host.first_obs)
        return self._compile_start(host.agent)(key, settings, first_obs).replace(host=host)

    def _step(self, state: TrainState) -> tuple[TrainState, Metrics]:
        if under_transform(state):
            raise self._not_traceable()
        return self._advance(state)

    def _advance(self, state: TrainState) -> tuple[TrainState, Metrics]:
        advanced, metrics = state.host.pools.run(state.host.program, state.replace(host=None))
        return advanced.replace(host=state.host), metrics

    def _open(self, key: jax.Array, agent: Agent) -> Live:
        assert isinstance(self.source, HostSource)
        seeds = self.placement.local_part(env_seeds(key, self.config.num_envs))
        pools = Pools(self.source, seeds, len(self.placement.local_devices), self._pools_each)
        return Host(agent, pools, self._compile_chunk(agent, pools.groups), self._restart)

    def _restart(self, state: TrainState) -> TrainState:
        """A restored state on new host environments, seeded by how far it has come."""
        state.host.close()
        with self.placement.as_default():
            _, (key,) = keys.advance(np.asarray(state.learner.key))
            host = self._open(jax.random.fold_in(key, int(state.step) % 2**32), state.host.agent)
        whole = partition(self.placement.axis.name)
        takes = (whole, PartitionSpec(self.placement.axis.name))
        program = functools.partial(chunk.restart, host.agent)
        restart = self.placement.compile(program, takes, whole, donate_argnums=0)
        first_obs = self.placement.from_local(host.first_obs)
        return restart(state.replace(host=None), first_obs).replace(host=host)

    def _check(self, envs_per_actor: int) -> None:
        if self.placement.outer_axis is not None:
            raise self._not_traceable()
        if self._pools_each > envs_per_actor:
            raise ConfigError("pools=2 needs at least 2 environments for each device or actor")

    def _reason(self) -> str:
        return f"{self.source.name} runs on the host"

    def _not_traceable(self) -> ConfigError:
        return ConfigError(
            f"{self._reason()}, so jit, vmap and pmap cannot wrap its training. Call it directly "
            "(it compiles itself): loop over seeds, and set devices=N for several devices."
        )
