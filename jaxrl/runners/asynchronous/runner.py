"""Training with actors that run free, each on its own copy of the parameters.

Actors are threads that live for one chunk. Between chunks nothing is in flight, so the state is
all of the run, as on the other runners.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec, SingleDeviceSharding

from jaxrl.config.asynchronous import AsyncConfig
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.errors import ConfigError
from jaxrl.runners.acting.pools import Pools, env_seeds
from jaxrl.runners.asynchronous.actors import (
    CompiledRollout,
    Given,
    Own,
    Published,
    Seen,
    StepwiseRollout,
    Turn,
    stepwise_programs,
)
from jaxrl.runners.asynchronous.exchange import Exchange
from jaxrl.runners.asynchronous.halves import Report, halves_of
from jaxrl.runners.asynchronous.learner import AsyncLearner, Finished
from jaxrl.runners.devices.placement import abstract
from jaxrl.runners.state import TrainState
from jaxrl.runners.summary import Summary
from jaxrl.runners.synchronous.host import HostRunner
from jaxrl.types import Tree


@dataclasses.dataclass(eq=False)
class ActorPool:
    """One run's programs, and on a host environment the actors' pools. It implements `Live`."""

    turn: Turn
    pools: Pools | None = None
    first_obs: np.ndarray | None = None
    restart: Callable[[TrainState], TrainState] = lambda state: state
    learner: AsyncLearner | None = None  # once the shape of a report is known
    compiled: bool = False

    def take_turn(self, given: Given, own: Own) -> tuple[Own, Report, Seen]:
        if self.pools:
            return self.pools.run(self.turn, given, own)
        return jax.block_until_ready(self.turn(given, own))

    def close(self) -> None:
        if self.pools:
            self.pools.close()


class AsyncRunner(HostRunner):
    config: AsyncConfig

    def _prepare(self) -> None:
        config = self.config
        assert config.num_actors is not None
        if self.placement.processes > 1:
            raise ConfigError("asynchronous actors run in one process; use a synchronous agent")
        # Each actor's environments spread over all shards, so every report feeds every device.
        ids = np.arange(config.num_envs).reshape(config.devices, config.num_actors, -1)
        self._rows = ids.swapaxes(0, 1).reshape(config.num_actors, -1)
        self._order = np.argsort(self._rows.ravel())  # from the actors' order to the state's
        homes = self.placement.actor_devices(config.actor_devices)
        self._homes = [homes[actor % len(homes)] for actor in range(config.num_actors)]
        self._share_out(config.num_actors)
        self._halves = halves_of(self.setup.agent.update)
        if isinstance(self.source, GymnasiumSource):
            config.refuse_unused("for asynchronous actors on gymnasium", "pools")
            self._stepwise = stepwise_programs(self.setup)
        elif not isinstance(self.source, HostSource):
            rollout = CompiledRollout(self.setup, [[self.source]])
            self._turn = Turn(rollout, self._halves, whole=True)

    def _least_period(self) -> int:
        # Actors meet at the end of a chunk, so in a short one they would hardly run free.
        return 8 * self.config.num_envs * self.config.rollout_length

    def _reason(self) -> str:
        return f"{self.config.agent}'s actors run in threads"

    def _open(self, key: jax.Array) -> ActorPool:
        if not isinstance(source := self.source, HostSource):
            return ActorPool(self._turn)
        seeds = np.array(env_seeds(key, self.config.num_envs))[self._rows.ravel()]
        pools = Pools(source, seeds.tolist(), len(self._rows), self._pools_each)
        rollout = (
            StepwiseRollout(self._stepwise, pools.by_owner)
            if isinstance(source, GymnasiumSource)
            else CompiledRollout(self.setup, pools.groups)
        )
        turn = Turn(rollout, self._halves, whole=False)
        return ActorPool(turn, pools, pools.first_obs[self._order], self._restart)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        first = jax.eval_shape(functools.partial(_take, rows=self._rows[0]), self._shared(state))
        pool, programs = state.host, []
        for home in map(SingleDeviceSharding, dict.fromkeys(self._homes)):
            published, own = abstract((Published.of(self.setup, state), first), home)
            lowered, report = pool.turn.lower((published, np.int32(0)), own)
            programs += lowered
        pool.learner = pool.learner or AsyncLearner(
            self.setup, self._halves, self.placement, report
        )
        return [*programs, pool.learner.lower(state)]

    def compile(self, state: TrainState) -> jax.stages.Compiled:
        program, state.host.compiled = super().compile(state), True
        return program

    def _advance(self, state: TrainState) -> tuple[TrainState, Summary]:
        if not state.host.compiled:  # here, so that it does not count towards an actor's timeout
            self.compile(state)
        config, pool, parts = self.config, state.host, self._split(state)
        done, updates = int(state.step), int(self.due(state.step))

        def work(actor: int, latest: Published) -> Finished:
            if self.placement.mesh is not None or config.actor_devices:
                latest = jax.device_put(latest, self._homes[actor])
            parts[actor], report, seen = pool.take_turn((latest, np.int32(actor)), parts[actor])
            return Finished(report, *jax.tree.map(np.asarray, seen))

        # Taking turns to go first lets every actor take part, even in chunks of a few rollouts.
        order = np.roll(np.arange(len(parts)), -(done // config.rollout_size)).tolist()
        rollouts, first = updates * config.reports_per_update, Published.of(self.setup, state)
        exchange = Exchange(work, order, rollouts, first, config.actor_timeout, config.actors_wait)
        try:
            with exchange:
                state, summary = pool.learner.serve(exchange, state, updates)
        finally:
            for actor in exchange.stuck if pool.pools else ():
                pool.pools.abandon(actor)

        by_env = self.placement.sharding(PartitionSpec(self.placement.axis.name))
        actors, per_env = jax.device_put(jax.tree.map(lambda *x: self._joined(x), *parts), by_env)
        per_env = per_env if self._halves.per_env_with_actors else state.per_env
        return state.replace(actors=actors, per_env=per_env), summary

    def _shared(self, state: TrainState) -> Own:
        """What the actors share out among themselves."""
        return state.actors, state.per_env if self._halves.per_env_with_actors else None

    def _split(self, state: TrainState) -> list[Own]:
        whole = jax.device_get(self._shared(state))
        return [
            jax.device_put(_take(whole, rows), home)
            for rows, home in zip(self._rows, self._homes, strict=True)
        ]

    def _joined(self, parts: Sequence[jax.Array]) -> jax.Array:
        return jnp.concatenate(jax.device_put(parts, self._homes[0]))[self._order]


def _take(tree: Tree, rows: np.ndarray) -> Tree:
    return jax.tree.map(lambda x: x[rows], tree)
