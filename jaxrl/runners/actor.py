"""One rollout of an asynchronous actor.

Both forms take (published, rank, actors), where `published` is the learner's (learner, hyper,
step), and give the next actors, the trajectory and what `chunk.observe` found.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.axis import Axis
from jaxrl.envs.base import Envs
from jaxrl.envs.gymnasium_pool import GymnasiumPool, blank_result, time_step
from jaxrl.envs.host import HostEnvs
from jaxrl.runners.chunk import observe
from jaxrl.runners.collect import Act, Rollout, collect
from jaxrl.runners.hyper import at_step
from jaxrl.runners.state import Actors


def _acting(agent: Agent, published: Any, rank: jax.Array) -> Act:
    learner, hyper, step = published
    return functools.partial(agent.act, learner, agent.for_actor(at_step(hyper, step), rank))


def compiled_play(agent: Agent, groups: Sequence[Envs]) -> Any:
    def play(published: Any, rank: jax.Array, actors: Actors) -> Any:
        act, length = _acting(agent, published, rank), agent.config.rollout_length
        actors, trajectory, episodes = collect(agent, act, groups, actors, length)
        return actors, trajectory, observe(agent.spec, trajectory, episodes)

    return jax.jit(play)


def compiled_report(agent: Agent) -> Any:
    """(published, memory, trajectory) -> the next memory and the report. All actors share it."""

    def report(published: Any, memory: Any, trajectory: Any) -> Any:
        learner, hyper, step = published
        return agent.report(learner, memory, at_step(hyper, step), trajectory)

    return jax.jit(report)


class _Stepped(NamedTuple):
    """Stands in for a pool whose step Python has taken already."""

    result: Any

    def send(self, token: Any, action: jax.Array) -> Any:
        return token

    def recv(self, token: Any, action: jax.Array) -> Any:
        return token, time_step(*self.result)


class StepwisePrograms:
    """A rollout cut at each step of the environment, for all actors of a gymnasium run."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.length = agent, agent.config.rollout_length
        self.begin, self.end = jax.jit(self._begin), jax.jit(self._end)
        self.turn = jax.jit(self._turn, donate_argnames="records")

    def _rollout(self, start: Any, result: Any = None) -> Rollout:
        published, rank, actors = start
        pool: Any = _Stepped(result or blank_result(self.agent.spec, len(actors.obs)))
        envs = HostEnvs([pool], self.agent.spec, Axis())
        return Rollout(
            self.agent, _acting(self.agent, published, rank), [envs], actors, self.length
        )

    def _begin(self, start: Any) -> Any:
        rollout = self._rollout(start)
        _, flight = rollout.launch(0, None, rollout.places[0], 0)
        record = rollout.land(0, None, flight)[2]
        records = jax.tree.map(lambda x: jnp.zeros((self.length, *x.shape), x.dtype), record)
        return rollout.places[0], flight, records

    def _turn(self, start: Any, flight: Any, records: Any, result: Any, time: jax.Array) -> Any:
        rollout = self._rollout(start, result)
        _, place, record = rollout.land(0, None, flight)
        _, flight = rollout.launch(0, None, place, time + 1)  # the last one is never sent
        return place, flight, jax.tree.map(lambda all_, x: all_.at[time].set(x), records, record)

    def _end(self, start: Any, place: Any, records: Any) -> Any:
        actors, trajectory, episodes = self._rollout(start).finish([place], records)
        return actors, trajectory, observe(self.agent.spec, trajectory, episodes)


class StepwisePlay(NamedTuple):
    """Steps gymnasium in the actor's own thread.

    On the CPU, a callback would wait in one of XLA's threads, of which there is one per core. A few
    slow environments would then stop all the other actors, and the learner.
    """

    programs: StepwisePrograms
    pool: GymnasiumPool

    def __call__(self, *start: Any) -> Any:
        place, flight, records = self.programs.begin(start)
        for time in range(self.programs.length):
            result = self.pool.step(flight.pending[1])
            place, flight, records = self.programs.turn(
                start, flight, records, result, np.int32(time)
            )
        return self.programs.end(start, place, records)

    def lower(self, *start: Any) -> Any:
        """Like a jitted function's, for the last of the programs; it compiles the others."""
        _, flight, records = self.programs.begin(start)
        result = blank_result(self.pool.spec, len(flight.obs))
        place, _, records = self.programs.turn(start, flight, records, result, np.int32(0))
        return self.programs.end.lower(start, place, records)
