"""A rollout cut at each step, so that Python steps the pool and one program serves any pool."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.envs.base import Pool, Result, TimeStep
from jaxrl.envs.host import HostEnvs, unpacked
from jaxrl.runners.collect import Act, Groups, Rollout, with_record
from jaxrl.runners.devices import abstract
from jaxrl.runners.state import Actors


class _Stepped(NamedTuple):
    """Stands in for a pool whose step Python has taken already."""

    result: Result

    def send(self, token: jax.Array, action: jax.Array) -> jax.Array:
        return token

    def recv(self, token: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        return token, unpacked(self.result)


class Stepwise:
    """Plays `length` steps. A call gives `outcome(actors, trajectory, episodes)`.

    `acting` makes the policy from what a call is `given`.
    """

    def __init__(
        self, agent: Agent, length: int, acting: Callable[[Any], Act], outcome: Callable[..., Any]
    ) -> None:
        self._agent, self._length, self._acting, self._outcome = agent, length, acting, outcome
        self._begin, self._end = jax.jit(self._first), jax.jit(self._last)
        self._turn = jax.jit(self._next, donate_argnames="records")

    def __call__(self, pool: Pool, given: Any, actors: Actors) -> Any:
        start, result = (given, actors), pool.blank_result()
        flight, records = self._begin(start, result)
        for time in range(self._length):
            result = pool.step(np.asarray(flight.pending[1]))
            place, flight, records = self._turn(start, result, flight, records, np.int32(time))
        return self._end(start, result, place, records)

    def lower(self, pool: Pool, given: Any, actors: Actors) -> list[jax.stages.Lowered]:
        """The programs of a call, in order."""
        start, result, sharding = (given, actors), pool.blank_result(), actors.obs.sharding
        begin = self._begin.lower(start, result)
        turn = self._turn.lower(start, result, *abstract(begin.out_info, sharding), np.int32(0))
        place, _, records = abstract(turn.out_info, sharding)
        return [begin, turn, self._end.lower(start, result, place, records)]

    def _rollout(self, start: Any, result: Result) -> tuple[Rollout, Groups]:
        given, actors = start
        pool: Any = _Stepped(result)
        groups = [HostEnvs(pool, self._agent.spec)]
        return Rollout(self._agent, self._acting(given), groups, actors, self._length), groups

    def _first(self, start: Any, blank: Result) -> Any:
        rollout, groups = self._rollout(start, blank)
        _, flights = rollout.start(groups)
        return flights[0], rollout.blank_records(groups, flights)

    def _next(self, start: Any, result: Result, flight: Any, records: Any, time: jax.Array) -> Any:
        rollout, groups = self._rollout(start, result)
        _, place, record = rollout.land(groups, 0, None, flight)
        _, flight = rollout.launch(groups, 0, None, place, time + 1)  # the last one is never sent
        return place, flight, with_record(records, time, record)

    def _last(self, start: Any, result: Result, place: Any, records: Any) -> Any:
        return self._outcome(*self._rollout(start, result)[0].finish([place], records))
