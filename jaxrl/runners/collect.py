"""The actor loop: one rollout, compiled, on any back end."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl import keys
from jaxrl.agents.base import Agent
from jaxrl.agents.returns import accumulate
from jaxrl.envs.base import Envs
from jaxrl.replay.trajectory import Trajectory, last_of_episode
from jaxrl.runners.state import Actors

Act = Callable[[jax.Array, Any, Any], tuple[jax.Array, Any, Any]]
"""(obs, carry, noise) -> actions, the next carry and extras."""

Groups = Sequence[Envs]
"""The environments of one device or actor: one group, or two that step in turns."""

# Steps that share their loop's kernels on an accelerator. More save few, and compile for longer.
_UNROLL = 4


class Episodes(NamedTuple):
    """Where whole episodes ended in a rollout, and their totals there: (time, environment)."""

    ended: jax.Array
    score: jax.Array
    length: jax.Array


class Flight(NamedTuple):
    """A step that has been sent and not yet received."""

    obs: jax.Array
    carry: Any
    action: jax.Array
    extras: Any
    next_carry: Any
    pending: Any


class Rollout:
    """The pieces of `length` steps from `actors`, for a schedule to put in order.

    A group's *place* is its observations, environment state and carry between two steps. The
    methods take the groups to step, which have to be laid out like `like`.
    """

    def __init__(self, agent: Agent, act: Act, like: Groups, actors: Actors, length: int) -> None:
        self._agent, self._actors, self._length = agent, actors, length
        self._act = jax.jit(act, inline=True)  # traced once, however many places call it
        self._streams, fresh = jax.vmap(lambda words: keys.advance(words, length + 1))(actors.key)
        noise = jax.vmap(lambda key: agent.noise(key, length), out_axes=1)(fresh[:, 0])
        self._random = noise, like[0].draw(fresh[:, 1:].T, agent.loops.accelerated)
        self._shares = [slice(*span) for span in group_spans(len(actors.obs), len(like))]
        whole = actors.obs, actors.env, actors.carry
        self.places = [jax.tree.map(lambda x, s=s: x[s], whole) for s in self._shares]

    def launch(self, groups: Groups, group: int, token: Any, place: Any, time: Any) -> Any:
        """Act, and send the actions: the token and the `Flight`."""
        obs, env, carry = place
        noise, draw = jax.tree.map(lambda x: _row(x, time)[self._shares[group]], self._random)
        action, next_carry, extras = self._act(obs, carry, noise)
        sent = self._agent.spec.action.to_env(action)
        token, pending = groups[group].send(token, env, sent, draw)
        return token, Flight(obs, carry, action, extras, next_carry, pending)

    def land(self, groups: Groups, group: int, token: Any, flight: Flight) -> Any:
        """Receive the result: the token, the next place, and a record of the step."""
        token, env, step = groups[group].recv(token, flight.pending, flight.obs)
        carry = flight.next_carry
        if carry is not None:
            carry = jnp.where(last_of_episode(step)[:, None], 0, carry)
        record = flight._replace(next_carry=None, pending=None), step._replace(obs=None)
        return token, (step.obs, env, carry), record

    def run(self, groups: Groups) -> Any:
        """All steps: the arguments of `finish`."""
        if len(groups) > 1:
            return self.complete(groups, *self.start(groups))

        def step(carry: Any, time: jax.Array) -> tuple[Any, Any]:
            token, place = carry
            token, flight = self.launch(groups, 0, token, place, time)
            token, place, record = self.land(groups, 0, token, flight)
            return (token, place), record

        first = _token(), self.places[0]
        unroll = _UNROLL if self._agent.loops.accelerated and groups[0].light else 1
        (_, place), records = lax.scan(step, first, jnp.arange(self._length), unroll=unroll)
        return [place], records

    def start(self, groups: Groups) -> tuple[jax.Array, list[Flight]]:
        """Send every group's first step. Other work can go between this and `complete`."""
        token, flights = _token(), []
        for group, place in enumerate(self.places):
            token, flight = self.launch(groups, group, token, place, 0)
            flights.append(flight)
        return token, flights

    def complete(self, groups: Groups, token: jax.Array, flights: Sequence[Flight]) -> Any:
        """The rest of `run`. Each group steps while the agent acts on the other."""

        def turn(time: Any, carry: Any, goes_on: bool = True) -> Any:
            token, flights, records = carry
            following, landed = [], []
            for group, flight in enumerate(flights):
                token, place, record = self.land(groups, group, token, flight)
                if goes_on:
                    token, flight = self.launch(groups, group, token, place, time + 1)
                following.append(flight if goes_on else place)
                landed.append(record)
            return token, following, with_record(records, time, _join(landed))

        carry, last = (token, flights, self.blank_records(groups, flights)), self._length - 1
        if last:
            carry = lax.fori_loop(0, last, turn, carry)
        # The last step sends no other, so every action comes from the same parameters.
        return turn(last, carry, goes_on=False)[1:]

    def blank_records(self, groups: Groups, flights: Sequence[Flight]) -> Any:
        """Room for the records of all steps, for `with_record` to fill."""

        def record() -> Any:
            return _join([self.land(groups, i, _token(), x)[2] for i, x in enumerate(flights)])

        one = jax.eval_shape(record)
        return jax.tree.map(lambda x: jnp.zeros((self._length, *x.shape), x.dtype), one)

    def finish(self, places: Sequence[Any], records: Any) -> tuple[Actors, Trajectory, Episodes]:
        """`records` are those of all groups, stacked over time."""
        (last_obs, env, last_carry), (flights, steps) = _join(places), records
        reward = jnp.where(steps.valid, steps.reward, 0)
        trajectory = Trajectory(
            obs=flights.obs,
            action=flights.action,
            extras=flights.extras,
            reward=reward,
            terminated=steps.terminated,
            truncated=steps.truncated,
            valid=steps.valid if steps.blind is None else steps.valid & ~steps.blind,
            final_obs=steps.final_obs,
            last_obs=last_obs,
            cleared=steps.cleared,
            carry=flights.carry,
            last_carry=last_carry,
        )
        start, ended = self._actors, steps.game_over
        scores, score = _episode_totals(start.score, reward, ended)
        lengths, length = _episode_totals(start.length, steps.valid.astype(jnp.int32), ended)
        actors = Actors(last_obs, env, self._streams, score, length, last_carry)
        return actors, trajectory, Episodes(ended, scores, lengths)


def collect(
    agent: Agent, act: Act, groups: Groups, actors: Actors, length: int
) -> tuple[Actors, Trajectory, Episodes]:
    """Step every environment `length` times."""
    rollout = Rollout(agent, act, groups, actors, length)
    return rollout.finish(*rollout.run(groups))


def on_own(by_owner: Sequence[Groups], owner: Any, steps: Callable[..., Any], *args: Any) -> Any:
    """`steps(groups, *args)` on the groups of one device or actor; one entry serves them all.

    A call of a pool names it in the program, so a program that several owners share has a branch
    for each. A GPU waits for the host at a branch, which is why it holds many steps.
    """
    branches = [functools.partial(steps, groups) for groups in by_owner]
    return lax.switch(owner % len(branches), branches, *args)


def with_record(records: Any, time: Any, record: Any) -> Any:
    return jax.tree.map(
        lambda rows, x: lax.dynamic_update_index_in_dim(
            rows, x, time, 0, allow_negative_indices=False
        ),
        records,
        record,
    )


def group_spans(count: int, groups: int) -> list[tuple[int, int]]:
    """Start and end of each group among one device's environments."""
    return [(count * index // groups, count * (index + 1) // groups) for index in range(groups)]


def _token() -> jax.Array:
    return jnp.zeros(8, jnp.uint8)


def _row(x: jax.Array, time: Any) -> jax.Array:
    return lax.dynamic_index_in_dim(x, time, keepdims=False, allow_negative_indices=False)


def _join(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *trees)


def _episode_totals(start: jax.Array, x: jax.Array, ended: jax.Array) -> tuple[Any, Any]:
    """Sums of `x` since each episode began: at every step, and left over for the next rollout."""
    totals = accumulate(x.at[0].add(start), jnp.roll(~ended, 1, axis=0))
    return totals, jnp.where(ended[-1], 0, totals[-1])
