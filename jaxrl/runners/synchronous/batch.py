"""Many runs of one compiled program, advanced together under `vmap`."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl.runners.devices.capacity import device_memory, host_memory
from jaxrl.runners.state import TrainState, host_copy
from jaxrl.runners.synchronous.compiled import CompiledRunner
from jaxrl.runners.train import Train
from jaxrl.types import LearnerState, Metrics, Tree


@functools.partial(jax.jit, donate_argnums=0)
def _put(states: TrainState, state: TrainState, index: int) -> TrainState:
    return jax.tree.map(lambda rows, x: rows.at[index].set(x), states, state)


@functools.partial(jax.jit, static_argnums=1)
def _repeat(state: TrainState, count: int) -> TrainState:
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), state)


@jax.jit
def _take(states: TrainState, index: int) -> TrainState:
    return _row(states, index)


def state_bytes(train: Train) -> int:
    like = jax.eval_shape(train.init, jax.random.key(0))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(like))


def room(train: Train, sharers: int) -> float:
    """Bytes for each of `sharers` workers, with some to spare for evaluating and saving."""
    return 0.7 * (device_memory(train.placement.devices[0]) or host_memory() / sharers)


class BatchProgram:
    """A chunk of `size` runs: equal batches of `runs`, as few as fit in `limit` bytes each."""

    def __init__(self, train: Train, runs: int, most: int, limit: float) -> None:
        assert isinstance(train.runner, CompiledRunner)
        self.for_acting = train.agent.for_acting
        self.due = jax.jit(jax.vmap(train.runner.due))
        self.call = jax.jit(jax.vmap(train.runner.chunk), donate_argnums=0)
        like = jax.eval_shape(train.init, jax.random.key(0))
        most = min(most, int(limit // state_bytes(train)))
        while True:
            self.size = -(-runs // -(-runs // max(1, most)))
            states = jax.eval_shape(functools.partial(_repeat, count=self.size), like)
            use = (
                self.call.lower(states, self.due.eval_shape(states.step))
                .compile()
                .memory_analysis()
            )
            needed = use.argument_size_in_bytes + use.temp_size_in_bytes if use else 0
            if needed <= limit or self.size == 1:
                return
            most = int(self.size * limit / needed)


class Batch:
    """States that stand at the same step. Positions that no run takes repeat the first."""

    def __init__(self, program: BatchProgram, first: TrainState) -> None:
        self._program, self.states = program, _repeat(first, program.size)
        self._learners: LearnerState = None

    def put(self, index: int, state: TrainState) -> None:
        self.states = _put(self.states, state, index)

    def step(self) -> list[Metrics]:
        """Each run's summary, for `Train.metrics_of`."""
        self._learners = None
        self.states, found = self._program.call(self.states, self._program.due(self.states.step))
        found = jax.device_get(found)
        return [_row(found, index) for index in range(self._program.size)]

    def learners(self) -> LearnerState:
        if self._learners is None:  # one transfer serves all runs
            self._learners = host_copy(self._program.for_acting(self.states.learner))
        return self._learners


class Member(NamedTuple):
    """One run of a batch."""

    batch: Batch
    position: int

    def state(self) -> TrainState:
        return _take(self.batch.states, self.position)

    def learner(self) -> LearnerState:
        return _row(self.batch.learners(), self.position)


def _row(tree: Tree, index: int) -> Tree:
    return jax.tree.map(lambda rows: rows[index], tree)
