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
from jax.sharding import PartitionSpec

from jaxrl.agents.base import Agent, Metrics
from jaxrl.axis import Axis
from jaxrl.config.asynchronous import AsyncConfig
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.errors import ConfigError
from jaxrl.runners.actor import StepwisePlay, StepwisePrograms, compiled_play, compiled_report
from jaxrl.runners.chunk import updates_due
from jaxrl.runners.exchange import Exchange
from jaxrl.runners.host import Host, HostTrain, env_seeds
from jaxrl.runners.serving import Finished, Server, published
from jaxrl.runners.state import TrainState


@dataclasses.dataclass(eq=False)
class Crew:
    """One run's programs, and on a host environment each actor's pools."""

    agent: Agent
    server: Server
    programs: list[Any]
    hosts: list[Host]
    first_obs: Any = None
    restart: Callable[[TrainState], TrainState] = lambda state: state
    compiled: bool = False

    def play(self, actor: int, *args: Any) -> Any:
        return (self.hosts[actor].run if self.hosts else self.programs[actor])(*args)

    def close(self) -> None:
        for host in self.hosts:
            host.close()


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
        homes = self.placement.actor_devices(config.actor_devices)
        self._homes = [homes[actor % len(homes)] for actor in range(config.num_actors)]
        self.pools = config.pools or 1  # the other actors keep the device busy
        self._check(self._rows.shape[1])
        self._due = jax.jit(functools.partial(updates_due, config, self.updates_per_chunk))
        self._report = compiled_report(self.agent)
        if isinstance(self.source, GymnasiumSource):
            config.refuse_unused("for asynchronous actors on gymnasium", "pools")
            self._stepwise = StepwisePrograms(self.agent)
        elif not isinstance(self.source, HostSource):
            self._play = self._compile_play(self.agent, [self.source])

    def _least_period(self) -> int:
        # Actors meet at the end of a chunk, so in a short one they would hardly run free.
        return 8 * self.config.num_envs * self.config.rollout_length

    def _reason(self) -> str:
        return f"{self.config.agent}'s actors run in threads"

    def _open(self, key: jax.Array, agent: Agent) -> Crew:
        source, server = self.source, Server(agent, self.placement)
        if not isinstance(source, HostSource):
            return Crew(agent, server, [self._play] * len(self._rows), [])
        seeds, layout = np.array(env_seeds(key, self.config.num_envs)), (1, self.pools)
        hosts = [
            Host(source, seeds[rows].tolist(), agent, Axis(), layout, self._compile_play)
            for rows in self._rows
        ]
        first_obs = np.asarray(self._joined([host.first_obs for host in hosts]))
        return Crew(
            agent, server, [host.program for host in hosts], hosts, first_obs, self._restart
        )

    def compile(self, state: TrainState) -> None:
        for actor, (actors, memory) in enumerate(self._split(state)):
            home = self._homes[actor]
            own = jax.device_put(published(state), home)
            play = state.host.programs[actor].lower(own, self._rank(actor), actors)
            report = self._report.lower(own, memory, _compiled_blank(play, home)[1])
            example = _compiled_blank(report, home)[1]
        state.host.server.compile(state, example)
        state.host.compiled = True

    def _advance(self, state: TrainState) -> tuple[TrainState, Metrics]:
        if not state.host.compiled:  # here, so that it does not count towards an actor's timeout
            self.compile(state)
        config, crew, parts = self.config, state.host, self._split(state)
        done, updates = int(state.step), int(self._due(state.step))

        def work(actor: int, latest: Any) -> Finished:
            own, (actors, memory) = jax.device_put(latest, self._homes[actor]), parts[actor]
            actors, trajectory, seen = crew.play(actor, own, self._rank(actor), actors)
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
            for actor in exchange.stuck if crew.hosts else ():
                crew.hosts[actor].abandon()

        by_env = self.placement.sharding(PartitionSpec(self.placement.axis.name))
        actors, memory = jax.device_put(jax.tree.map(lambda *x: self._joined(x), *parts), by_env)
        memory = state.memory if self.agent.off_policy else memory
        return state.replace(actors=actors, memory=memory), metrics

    def _compile_play(self, agent: Agent, groups: Sequence[Any]) -> Any:
        if isinstance(self.source, GymnasiumSource):
            return StepwisePlay(self._stepwise, groups[0].pools[0])
        return compiled_play(agent, groups)

    def _rank(self, actor: int) -> np.float32:
        return np.float32(actor / max(1, len(self._rows) - 1))

    def _split(self, state: TrainState) -> list[Any]:
        """Each actor's environments, and its memory unless the learner keeps that."""
        whole = jax.device_get((state.actors, None if self.agent.off_policy else state.memory))
        return [
            jax.device_put(jax.tree.map(lambda x, rows=rows: x[rows], whole), home)
            for rows, home in zip(self._rows, self._homes, strict=True)
        ]

    def _joined(self, parts: Sequence[Any]) -> jax.Array:
        whole = jnp.concatenate(jax.device_put(parts, self._homes[0]))
        return whole[np.argsort(self._rows.ravel())]


def _compiled_blank(lowered: Any, device: Any) -> Any:
    """Compile a program, and return zeros in the shape of its result."""
    lowered.compile()
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype, device=device), lowered.out_info)
