"""Training on envpool and gymnasium, whose live environments the state carries along."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from jaxrl import keys
from jaxrl.agents import Agent
from jaxrl.envs.base import HostSource
from jaxrl.errors import ConfigError
from jaxrl.runners.acting.pools import Pools, env_seeds, pools_each
from jaxrl.runners.agent.hparams import under_transform
from jaxrl.runners.devices.cluster import gathered
from jaxrl.runners.runner import Runner
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.summary import Summary
from jaxrl.runners.synchronous.chunk import WholeChunk
from jaxrl.runners.synchronous.split import SplitChunk, can_split
from jaxrl.types import Schedules


class Live(Protocol):
    """What a state carries as its `host`: the part of a run that cannot be saved."""

    @property
    def first_obs(self) -> np.ndarray | None: ...

    @property
    def restart(self) -> Callable[[TrainState], TrainState]:
        """Moves a restored state to new environments."""

    def close(self) -> None: ...


@dataclasses.dataclass(eq=False)
class Host:
    """One run's pools, and the programs compiled for them. It implements `Live`."""

    pools: Pools
    chunk: WholeChunk | SplitChunk
    restart: Callable[[TrainState], TrainState]

    @property
    def first_obs(self) -> np.ndarray:
        return self.pools.first_obs

    def close(self) -> None:
        self.pools.close()


class HostRunner(Runner):
    def _prepare(self) -> None:
        self._share_out(self.config.devices)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        return state.host.chunk.lower(state.replace(host=None))

    def _check_start(self, key: jax.Array, schedules: Schedules) -> None:
        if under_transform((key, schedules)):
            raise self._not_traceable()

    def step(self, state: TrainState) -> tuple[TrainState, Summary]:
        if under_transform(state):
            raise self._not_traceable()
        return self._advance(state)

    def _advance(self, state: TrainState) -> tuple[TrainState, Summary]:
        host, updates = state.host, self.due(state.step)
        advanced, summary = host.pools.run(host.chunk, state.replace(host=None), updates)
        return advanced.replace(host=host), summary

    def _open(self, key: jax.Array) -> Live:
        assert isinstance(self.source, HostSource)
        seeds = self.placement.local_part(env_seeds(key, self.config.num_envs))
        pools = Pools(self.source, seeds, len(self.placement.local_devices), self._pools_each)
        if can_split(self.setup):
            return Host(pools, SplitChunk(self.setup, pools, self.placement), self._restart)
        envs = self.setup.environments(pools.groups)
        chunk = WholeChunk(self.setup, envs, self.placement, self.updates_per_chunk)
        return Host(pools, chunk, self._restart)

    def _restart(self, state: TrainState) -> TrainState:
        """A restored state on new host environments, seeded by how far it has come."""
        state.host.close()
        with self.placement.as_default():
            key = keys.current(gathered(state.actors.key)[0])
            host = self._open(jax.random.fold_in(key, 2**31 + int(state.step) % 2**31))
        whole = partition(self.placement.axis.name)
        takes = (whole, PartitionSpec(self.placement.axis.name))
        program = functools.partial(_start_afresh, self.setup.agent)
        restart = self.placement.compile(program, takes, whole, donate_argnums=0)
        first_obs = self.placement.from_local(host.first_obs)
        return restart(state.replace(host=None), first_obs).replace(host=host)

    def _share_out(self, owners: int) -> None:
        if self.placement.outer_axis is not None:
            raise self._not_traceable()
        if isinstance(self.source, HostSource):
            share = self.config.num_envs // owners
            self._pools_each = pools_each(self.config, self.source, self.placement.platform, share)

    def _reason(self) -> str:
        return f"{self.source.name} runs on the host"

    def _not_traceable(self) -> ConfigError:
        return ConfigError(
            f"{self._reason()}, so jit, grad, vmap and pmap cannot wrap its training. Call it "
            "directly (it compiles itself): loop over seeds, and set devices=N for several devices."
        )


def _start_afresh(agent: Agent, state: TrainState, obs: jax.Array) -> TrainState:
    """Drop the episodes in progress, and go on from the first observations of new pools."""
    blank = jax.tree.map(jnp.zeros_like, state.actors)
    actors = blank._replace(obs=obs, key=state.actors.key, carry=agent.initial_carry(len(obs)))
    return state.replace(actors=actors, per_env=agent.reset(state.per_env, obs))
