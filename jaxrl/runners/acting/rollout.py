"""The actor loop: one rollout, compiled, on any back end."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl import keys
from jaxrl.agents.agent import key_per_step
from jaxrl.axis import ALONE, Axis
from jaxrl.config import Config
from jaxrl.envs.base import TimeStep
from jaxrl.losses.returns import accumulate
from jaxrl.replay.trajectory import Trajectory, last_of_episode
from jaxrl.runners.acting.environments import Environments, Groups
from jaxrl.runners.acting.pools import group_spans
from jaxrl.runners.agent import contract
from jaxrl.runners.state import Actors
from jaxrl.types import Carry, Extras, HParams, Metrics, Noise, Tree

Act = Callable[[jax.Array, Carry, Noise], tuple[jax.Array, Carry, Extras]]
Token = jax.Array
"""Calls that reach outside the program run in the order in which they pass it on."""

# Steps that share their loop's kernels on an accelerator. More save few, and compile for longer.
_UNROLL = 4


class Episodes(NamedTuple):
    """Where whole episodes ended in a rollout, and their totals there: (time, environment)."""

    ended: jax.Array
    score: jax.Array  # unclipped, and over all lives
    length: jax.Array
    info: Metrics  # the entries in `info_metrics`, as the episode's last step gave them


Collected = tuple[Actors, Trajectory, Episodes]


def rollout(
    envs: Environments,
    act: Act,
    actors: Actors,
    length: int,
    axis: Axis = ALONE,
    *,
    noise: Callable[[jax.Array, int], Noise] = key_per_step,
    initial_carry: Callable[[int], Carry] | None = None,
) -> Collected:
    """Step every environment `length` times. Call it inside `jax.jit` or `jax.pmap`.

    Args:
        envs: From `make_envs`.
        act: `(obs, carry, noise) -> action, carry, extras`, like `Agent.act` once it has its
            learner and settings.
        actors: Where the environments stand: from `make_envs`, or from the last rollout. For a
            recurrent policy, start with `actors._replace(carry=...)`.
        length: The number of steps.
        axis: That of the surrounding `pmap`, if `make_envs` got `devices`.
        noise: As in `Agent`. By default `act` gets a key for each environment.
        initial_carry: As in `Agent`. By default the carry is zeros at each episode's start.

    Returns:
        The next `actors`, this device's `Trajectory`, and the `Episodes` that ended in it.
    """
    envs.check_call(actors, axis)
    length = Config.checked("rollout_length", length)

    def checked(obs: jax.Array, carry: Carry, noise: Noise) -> tuple[jax.Array, Carry, Extras]:
        return contract.acted("act", act(obs, carry, noise), envs.spec, obs, carry)

    acting = Acting(checked, noise, initial_carry)
    collected = Rollout(envs, acting, actors, length).run(axis.index)
    envs.raise_errors(after=collected[1].reward)
    return collected


class Acting(NamedTuple):
    """The arguments of `rollout` that make up the policy."""

    act: Act
    noise: Callable[[jax.Array, int], Noise]
    initial_carry: Callable[[int], Carry] | None
    hparams: HParams | None = None  # for the environments' `env_params`


class Position(NamedTuple):
    """Where a group of environments stands between two steps."""

    obs: jax.Array
    env: Tree
    carry: Carry


class PendingStep(NamedTuple):
    """A step that has been sent and not yet received."""

    obs: jax.Array
    carry: Carry
    action: jax.Array
    extras: Extras
    next_carry: Carry
    sent: Tree  # what the environments need to finish it


Record = tuple[PendingStep, TimeStep]


class Rollout:
    """`length` steps from `actors`: `run` them all, or put other work between their parts.

    An `owner` is the device or the actor whose environments are stepped.
    """

    def __init__(self, envs: Environments, acting: Acting, actors: Actors, length: int) -> None:
        self._envs, self._actors, self._length = envs, actors, length
        self._act = jax.jit(acting.act, inline=True)  # traced once, however many places call it
        self._streams, fresh = jax.vmap(lambda words: keys.advance(words, length + 1))(actors.key)
        noise = jax.vmap(lambda key: acting.noise(key, length), out_axes=1)(fresh[:, 0])
        groups = envs.by_owner[0]
        self._random = noise, groups[0].draw(fresh[:, 1:].T, envs.accelerated, acting.hparams)
        zeros = jax.tree.map(lambda x: jnp.zeros_like(x[:1]), actors.carry)
        self._first_carry = acting.initial_carry(1) if acting.initial_carry else zeros
        self._shares = [slice(*span) for span in group_spans(len(actors.obs), len(groups))]
        whole = Position(actors.obs, actors.env, actors.carry)
        self._positions = [jax.tree.map(lambda x, s=s: x[s], whole) for s in self._shares]

    def run(self, owner: jax.Array) -> Collected:
        return self.finish(*self._envs.on_own(owner, self._all_steps))

    def start(self, owner: jax.Array) -> tuple[Token, list[PendingStep]]:
        """Send the first step. Other work can go between this and `complete`."""
        return self._envs.on_own(owner, self.first_steps)

    def complete(self, owner: jax.Array, token: Token, pending: Sequence[PendingStep]) -> Collected:
        return self.finish(*self._envs.on_own(owner, self._other_steps, token, pending))

    def step_async(
        self, groups: Groups, group: int, token: Tree, position: Position, time: jax.Array | int
    ) -> tuple[Token, PendingStep]:
        """Act, and send the actions."""
        obs, env, carry = position
        noise, draw = jax.tree.map(lambda x: _row(x, time)[self._shares[group]], self._random)
        action, next_carry, extras = self._act(obs, carry, noise)
        token, sent = groups[group].send(token, env, self._envs.spec.action.to_env(action), draw)
        return token, PendingStep(obs, carry, action, extras, next_carry, sent)

    def step_wait(
        self, groups: Groups, group: int, token: Tree, pending: PendingStep
    ) -> tuple[Token, Position, Record]:
        """Receive the result."""
        token, env, step = groups[group].recv(token, pending.sent, pending.obs)
        carry = where_rows(last_of_episode(step), self._first_carry, pending.next_carry)
        record = pending._replace(next_carry=None, sent=None), step._replace(obs=None)
        return token, Position(step.obs, env, carry), record

    def first_steps(self, groups: Groups) -> tuple[Token, list[PendingStep]]:
        token, pending = _token(), []
        for group, position in enumerate(self._positions):
            token, step = self.step_async(groups, group, token, position, 0)
            pending.append(step)
        return token, pending

    def blank_records(self, groups: Groups, pending: Sequence[PendingStep]) -> Record:
        """Room for the records of all steps, for `with_record` to fill."""

        def record() -> Record:
            return _join([self.step_wait(groups, i, _token(), x)[2] for i, x in enumerate(pending)])

        one = jax.eval_shape(record)
        return jax.tree.map(lambda x: jnp.zeros((self._length, *x.shape), x.dtype), one)

    def finish(self, positions: Sequence[Position], records: Record) -> Collected:
        """`records` are those of all groups, stacked over time."""
        (last_obs, env, last_carry), (taken, steps) = _join(positions), records
        reward = jnp.where(steps.valid, steps.reward, 0)
        trajectory = Trajectory(
            obs=taken.obs,
            action=taken.action,
            extras=taken.extras,
            reward=jnp.sign(reward) if self._envs.clip_rewards else reward,
            terminated=steps.terminated,
            truncated=steps.truncated,
            valid=steps.valid if steps.blind is None else steps.valid & ~steps.blind,
            final_obs=steps.final_obs,
            last_obs=last_obs,
            cleared=steps.cleared,
            carry=taken.carry,
            last_carry=last_carry,
        )
        start, ended = self._actors, steps.game_over
        scores, score = _episode_totals(start.score, reward, ended)
        lengths, length = _episode_totals(start.length, steps.valid.astype(jnp.int32), ended)
        actors = Actors(last_obs, env, self._streams, score, length, last_carry)
        return actors, trajectory, Episodes(ended, scores, lengths, steps.info or {})

    def _all_steps(self, groups: Groups) -> tuple[list[Position], Record]:
        if len(groups) > 1:
            return self._other_steps(groups, *self.first_steps(groups))

        def step(carry: tuple[Token, Position], time: jax.Array) -> Tree:
            token, position = carry
            token, pending = self.step_async(groups, 0, token, position, time)
            token, position, record = self.step_wait(groups, 0, token, pending)
            return (token, position), record

        first = _token(), self._positions[0]
        unroll = _UNROLL if self._envs.accelerated and groups[0].light else 1
        (_, position), records = lax.scan(step, first, jnp.arange(self._length), unroll=unroll)
        return [position], records

    def _other_steps(
        self, groups: Groups, token: Token, pending: Sequence[PendingStep]
    ) -> tuple[list[Position], Record]:
        """Each group steps while the agent acts on the other."""

        def turn(time: jax.Array | int, carry: Tree, goes_on: bool = True) -> Tree:
            token, pending, records = carry
            following, received = [], []
            for group, step in enumerate(pending):
                token, position, record = self.step_wait(groups, group, token, step)
                if goes_on:
                    token, step = self.step_async(groups, group, token, position, time + 1)
                following.append(step if goes_on else position)
                received.append(record)
            return token, following, with_record(records, time, _join(received))

        carry, last = (token, pending, self.blank_records(groups, pending)), self._length - 1
        if last:
            carry = lax.fori_loop(0, last, turn, carry)
        # The last step sends no other, so every action comes from the same parameters.
        return turn(last, carry, goes_on=False)[1:]


def where_rows(chosen: jax.Array, row: Tree, rows: Tree) -> Tree:
    """`rows`, with a tree of one `row` in the `chosen` places."""

    def choose(one: jax.Array, x: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(chosen, range(1, x.ndim)), one, x)

    return jax.tree.map(choose, row, rows)


def with_record(records: Record, time: jax.Array | int, record: Record) -> Record:
    put = functools.partial(lax.dynamic_update_index_in_dim, allow_negative_indices=False)
    return jax.tree.map(lambda rows, x: put(rows, x, time, 0), records, record)


def _token() -> Token:
    return jnp.zeros(8, jnp.uint8)


def _row(x: jax.Array, time: jax.Array | int) -> jax.Array:
    return lax.dynamic_index_in_dim(x, time, keepdims=False, allow_negative_indices=False)


def _join(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *trees)


def _episode_totals(
    start: jax.Array, x: jax.Array, ended: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Sums of `x` since each episode began: at every step, and left over for the next rollout."""
    totals = accumulate(x.at[0].add(start), jnp.roll(~ended, 1, axis=0))
    return totals, jnp.where(ended[-1], 0, totals[-1])
