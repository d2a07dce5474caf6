"""Training on envpool and gymnasium, whose live environments the state carries along."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import PartitionSpec

from jaxrl import keys
from jaxrl.agents.base import Agent, Metrics
from jaxrl.axis import Axis
from jaxrl.envs.base import Envs, HostSource, Pool
from jaxrl.envs.host import HostEnvs
from jaxrl.errors import ConfigError
from jaxrl.runners import chunk
from jaxrl.runners.collect import group_spans
from jaxrl.runners.hyper import is_traced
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
    first_obs: Any

    @property
    def restart(self) -> Callable[[TrainState], TrainState]:
        """Moves a restored state to new environments."""

    @property
    def close(self) -> Callable[[], Any]: ...


class Host:
    """Pools, and the program compiled for them. They close when the last state lets go."""

    def __init__(
        self,
        source: HostSource,
        seeds: list[int],
        agent: Agent,
        axis: Axis,
        layout: tuple[int, int],
        compile_for: Callable[[Agent, Sequence[Envs]], Any],
        restart: Callable[[TrainState], TrainState] = lambda state: state,
    ) -> None:
        """`layout` is the number of devices, and of pools on each."""
        devices, groups = layout
        share = len(seeds) // devices
        self._pools: list[Pool] = []
        self.close = weakref.finalize(self, _close, self._pools)
        for offset in range(0, len(seeds), share):
            for begin, end in group_spans(share, groups):
                self._pools.append(source.open(seeds[offset + begin : offset + end]))
        self.first_obs = np.concatenate([pool.reset() for pool in self._pools])
        self.groups = [HostEnvs(self._pools[i::groups], source.spec, axis) for i in range(groups)]
        self.agent, self.restart = agent, restart
        self.program = compile_for(agent, self.groups)

    def run(self, *args: Any) -> Any:
        if not self.close.alive:
            raise ConfigError("this state's environments are closed; start again from init")
        result = self.program(*args)
        try:
            jax.block_until_ready(result)
        except KeyboardInterrupt:
            jax.block_until_ready(result)  # freeing a pool that is being stepped would crash
            raise
        for pool in self._pools:
            pool.check()
        return result

    def abandon(self) -> None:
        """Never close the pools: a thread that hangs inside them would take the process down."""
        self.close.detach()


class HostTrain(Train):
    def _prepare(self) -> None:
        assert isinstance(self.source, HostSource)
        share = self.config.num_envs // self.config.devices
        worthwhile = self.placement.platform != "cpu" and self.source.can_overlap
        self.pools = self.config.pools or min(share, 2 if worthwhile else 1)
        self._check(share)

    def compile(self, state: TrainState) -> Any:
        return state.host.program.lower(state.replace(host=None)).compile()

    def _init(self, key: jax.Array, settings: dict[str, Any]) -> TrainState:
        if is_traced((jax.random.fold_in(key, 0), settings)):
            raise self._not_traceable()
        host = self._open(key, self.agent.attached(self.placement.axis))
        first_obs = self.placement.from_local(host.first_obs)
        return self._compile_start(host.agent)(key, settings, first_obs).replace(host=host)

    def _step(self, state: TrainState) -> tuple[TrainState, Metrics]:
        if is_traced((state, state.step.low + 0)):
            raise self._not_traceable()
        return self._advance(state)

    def _advance(self, state: TrainState) -> tuple[TrainState, Metrics]:
        advanced, metrics = state.host.run(state.replace(host=None))
        return advanced.replace(host=state.host), metrics

    def _open(self, key: jax.Array, agent: Agent) -> Live:
        assert isinstance(self.source, HostSource)
        seeds = self.placement.local_part(env_seeds(key, self.config.num_envs))
        layout = len(self.placement.local_devices), self.pools
        axis = self.placement.axis
        return Host(self.source, seeds, agent, axis, layout, self._compile_chunk, self._restart)

    def _restart(self, state: TrainState) -> TrainState:
        """A restored state on new host environments, seeded by how far it has come."""
        state.host.close()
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
        if self.pools > envs_per_actor:
            raise ConfigError("pools=2 needs at least 2 environments for each device or actor")

    def _reason(self) -> str:
        return f"{self.source.name} runs on the host"

    def _not_traceable(self) -> ConfigError:
        return ConfigError(
            f"{self._reason()}, so jit, vmap and pmap cannot wrap its training. Call it directly "
            "(it compiles itself): loop over seeds, and set devices=N for several devices."
        )
