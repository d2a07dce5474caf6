"""A chunk's metrics, added up on the host by a runner that takes its updates in a Python loop."""

import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxrl.axis import ALONE
from jaxrl.config import Config
from jaxrl.runners import faults
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState, host_copy
from jaxrl.runners.summary import Summary, summarize
from jaxrl.types import Metrics


class Tally:
    """For each chunk: `begin`, `add` each update, and `summarize`. Figures are of all devices."""

    def __init__(self, config: Config, placement: Placement) -> None:
        program, whole = functools.partial(summarize, config, ALONE), PartitionSpec()
        self._summarize = placement.compile(program, whole, whole)

    def begin(self, state: TrainState) -> None:
        self._begun = host_copy(state.step)
        self._updates: list[tuple[Metrics | None, Sequence[Metrics], ArrayLike]] = []

    def add(self, metrics: Metrics | None, totals: Sequence[Metrics], found: ArrayLike) -> None:
        """An update's metrics, if it was taken; the totals of each rollout; and its faults."""
        self._updates.append((metrics, totals, found))

    def summarize(self, state: TrainState) -> tuple[TrainState, Summary]:
        metrics, totals, found = zip(*jax.device_get(self._updates), strict=True)
        means = jax.tree.map(lambda *x: np.mean(x, dtype=np.float32), *filter(None, metrics))
        sums = jax.tree.map(lambda *x: np.sum(x, dtype=x[0].dtype), *itertools.chain(*totals))
        first = np.where(np.any(found, 0), np.argmax(found, 0), faults.NONE).astype(np.int32)
        light, updates = state.replace(per_env=None, actors=None, host=None), np.int32(len(found))
        last, summary = self._summarize(light, self._begun, updates, means, sums, first)
        return state.replace(last_episodes=last), summary
