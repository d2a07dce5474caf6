"""Training with actors that run free, each on its own copy of the parameters.

Actors are threads that live for one chunk. Between chunks nothing is in flight, so the state is
all of the run, as on the other runners.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec, SingleDeviceSharding

from jaxrl.agents.base import Agent, Metrics
from jaxrl.config.asynchronous import AsyncConfig
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.errors import ConfigError
from jaxrl.runners.actor import CompiledPlay, StepwisePlay, compiled_report, stepwise_programs
from jaxrl.runners.chunk import updates_due
from jaxrl.runners.devices import abstract
from jaxrl.runners.exchange import Exchange
from jaxrl.runners.host import HostTrain, Pools, env_seeds
from jaxrl.runners.serving import Finished, Server, published
from jaxrl.runners.state import TrainState


@dataclasses.dataclass(eq=False)
class Crew:
    """One run's programs, and on a host environment the actors' pools. It implements `Live`."""

    agent: Agent
    server: Server
    program: CompiledPlay | StepwisePlay
    pools: Pools | None = None
    first_obs: Any = None
    restart: Callable[[TrainState], TrainState] = lambda state: state
    compiled: bool = False

    def play(self, *args: Any) -> Any:
        return self.pools.run(self.program, *args) if self.pools else self.program(*args)

    def close(self) -> None:
        if self.pools:
            self.pools.close()


class AsyncTrain(HostTrain):
    config: AsyncConfig

    def _prepare(self) -> None:
        config = self.config
        assert config.num_actors is not None
        if self.placement.processes > 1:
            raise ConfigError("asynchronous actors run in one process; use a2c, ppo or plain dqn")
        # Each actor's environments spread over all shards, so every report feeds every device.
        ids = np.arange(config.num_envs).reshape(config.devices, config.num_actors, -1)
        self._rows = ids.swapaxes(0, 1).reshape(config.num_actors, -1)
        self._order = np.argsort(self._rows.ravel())  # from the actors' order to the state's
        homes = self.placement.actor_devices(config.actor_devices)
        self._homes = [homes[actor % len(homes)] for actor in range(config.num_actors)]
        self._pools_each = config.pools or 1  # the other actors keep the device busy
        self._check(self._rows.shape[1])
        self._due = jax.jit(functools.partial(updates_due, config, self.updates_per_chunk))
        self._report = compiled_report(self.agent)
        if isinstance(self.source, GymnasiumSource):
            config.refuse_unused("for asynchronous actors on gymnasium", "pools")
            self._stepwise = stepwise_programs(self.agent)
        elif not isinstance(self.source, HostSource):
            self._play = CompiledPlay(self.agent, [[self.source]])

    def _least_period(self) -> int:
        # Actors meet at the end of a chunk, so in a short one they would hardly run free.
        return 8 * self.config.num_envs * self.config.rollout_length

    def _reason(self) -> str:
        return f"{self.config.agent}'s actors run in threads"

    def _open(self, key: jax.Array, agent: Agent) -> Crew:
        source, server = self.source, Server(agent, self.placement)
        if not isinstance(source, HostSource):
            return Crew(agent, server, self._play)
        seeds = np.array(env_seeds(key, self.config.num_envs))[self._rows.ravel()]
        pools = Pools(source, seeds.tolist(), len(self._rows), self._pools_each)
        program = (
            StepwisePlay(self._stepwise, pools.by_owner)
            if isinstance(source, GymnasiumSource)
            else CompiledPlay(agent, pools.groups)
        )
        return Crew(agent, server, program, pools, pools.first_obs[self._order], self._restart)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        first = jax.eval_shape(functools.partial(_take, rows=self._rows[0]), self._per_env(state))
        programs = []
        for home in map(SingleDeviceSharding, dict.fromkeys(self._homes)):
            own, (actors, memory) = abstract((published(state), first), home)
            programs += state.host.program.lower((own, np.int32(0)), actors)
            trajectory = abstract(programs[-1].out_info[1], home)
            programs.append(self._report.lower(own, memory, trajectory))
        return [*programs, state.host.server.lower(state, programs[-1].out_info[1])]

    def compile(self, state: TrainState) -> Any:
        state.host.compiled = True
        return super().compile(state)

    def _advance(self, state: TrainState) -> tuple[TrainState, Metrics]:
        if not state.host.compiled:  # here, so that it does not count towards an actor's timeout
            self.compile(state)
        config, crew, parts = self.config, state.host, self._split(state)
        done, updates = int(state.step), int(self._due(state.step))

        def work(actor: int, latest: Any) -> Finished:
            own, (actors, memory) = jax.device_put(latest, self._homes[actor]), parts[actor]
            actors, trajectory, seen = crew.play((own, np.int32(actor)), actors)
            memory, report = self._report(own, memory, trajectory)
            parts[actor] = actors, memory
            return Finished(jax.block_until_ready(report), *jax.device_get(seen))

        # Taking turns to go first lets every actor play, even in chunks of a few rollouts.
        order = np.roll(np.arange(len(parts)), -(done // config.rollout_size)).tolist()
        rollouts, waits = updates * config.reports_per_update, self.agent.sends_gradients
        exchange = Exchange(work, order, rollouts, published(state), config.actor_timeout, waits)
        try:
            with exchange:
                state, metrics = crew.server.serve(exchange, state, updates)
        finally:
            for actor in exchange.stuck if crew.pools else ():
                crew.pools.abandon(actor)

        by_env = self.placement.sharding(PartitionSpec(self.placement.axis.name))
        actors, memory = jax.device_put(jax.tree.map(lambda *x: self._joined(x), *parts), by_env)
        memory = state.memory if self.agent.off_policy else memory
        return state.replace(actors=actors, memory=memory), metrics

    def _per_env(self, state: TrainState) -> Any:
        """What the actors share out: the environments, and the memory unless the learner has it."""
        return state.actors, None if self.agent.off_policy else state.memory

    def _split(self, state: TrainState) -> list[Any]:
        whole = jax.device_get(self._per_env(state))
        return [
            jax.device_put(_take(whole, rows), home)
            for rows, home in zip(self._rows, self._homes, strict=True)
        ]

    def _joined(self, parts: Sequence[Any]) -> jax.Array:
        return jnp.concatenate(jax.device_put(parts, self._homes[0]))[self._order]


def _take(tree: Any, rows: np.ndarray) -> Any:
    return jax.tree.map(lambda x: x[rows], tree)
