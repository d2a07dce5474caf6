"""The one pytree that holds all of a run."""

from typing import Any, NamedTuple

import jax
from flax import struct
from jax.sharding import PartitionSpec

from jaxrl.counter import Counter


class Actors(NamedTuple):
    """One row per environment."""

    obs: jax.Array
    env: Any
    key: jax.Array
    score: jax.Array  # of the episode so far
    length: jax.Array
    carry: jax.Array | None  # of a recurrent network


class TrainState(struct.PyTreeNode):
    """Shapes are global: with several devices, `memory` and `actors` are sharded on axis 0."""

    step: Counter
    hyper: dict[str, Any]  # traced settings: a number, a (points, 2) schedule, or None
    learner: Any
    memory: Any
    actors: Actors
    last_episodes: dict[str, jax.Array]  # for a chunk in which none ends; 0 before the first
    host: Any = struct.field(pytree_node=False, default=None)  # live host environments

    @property
    def params(self) -> Any:
        return self.learner.params


def partition(axis_name: str | None) -> TrainState:
    """How each part of the state lies on the devices."""
    whole: Any = PartitionSpec()
    by_env: Any = PartitionSpec(axis_name)
    return TrainState(whole, whole, whole, by_env, by_env, whole)
