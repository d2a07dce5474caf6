"""A chunk on host environments as a Python loop over two programs: collect, then learn.

A program that calls a pool is tied to it, and compiles anew for each run. With the rollout apart,
that program is small, and the update is found in the compilation cache.
"""

import functools

import jax
from jax.sharding import PartitionSpec

from jaxrl.agents import ReplayUpdate
from jaxrl.axis import Axis
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.acting.pools import Pools
from jaxrl.runners.acting.rollout import Collected
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.summary import Summary
from jaxrl.runners.synchronous.chunk import STEPS_PER_WAIT, collect, learn
from jaxrl.runners.tally import Tally
from jaxrl.types import Tree


def can_split(setup: Setup) -> bool:
    """A replay update belongs inside its rollout, where it runs while the pools step."""
    long = setup.config.rollout_length >= STEPS_PER_WAIT
    return long and not isinstance(setup.agent.update, ReplayUpdate)


class SplitChunk:
    def __init__(self, setup: Setup, pools: Pools, placement: Placement) -> None:
        axis, envs = placement.axis, setup.environments(pools.groups)
        state, by_env = partition(axis.name), PartitionSpec(axis.name)
        self._layout = by_env, Trajectory.layout(axis.name), PartitionSpec(None, axis.name)
        self._collect = placement.compile(
            functools.partial(collect, setup, envs, axis), (state,), self._layout
        )
        self._learn = placement.compile(
            functools.partial(_learn, setup, axis),
            (state, self._layout),
            (state, PartitionSpec()),
            donate_argnums=0,
        )
        self._pools, self._placement = pools, placement
        self._tally = Tally(setup.config, placement)

    def __call__(self, state: TrainState, updates: jax.Array) -> tuple[TrainState, Summary]:
        self._tally.begin(state)
        for _ in range(int(updates)):
            state, found = self._learn(state, self._pools.run(self._collect, state))
            self._tally.add(*found)
        return self._tally.summarize(state)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        collecting = self._collect.lower(state)
        collected = self._placement.as_results(collecting.out_info, self._layout)
        return [collecting, self._learn.lower(state, collected)]


def _learn(
    setup: Setup, axis: Axis, state: TrainState, collected: Collected
) -> tuple[TrainState, Tree]:
    state, (metrics, totals), found = learn(setup, axis, state, collected)
    return state, (axis.mean(metrics), [axis.sum(totals)], axis.max(found))
