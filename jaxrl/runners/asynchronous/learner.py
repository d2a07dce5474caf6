"""The learner's side of asynchronous training: take reports as they come, and learn from them."""

import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import PartitionSpec

from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.counter import Counter
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners import faults
from jaxrl.runners.agent.hparams import at_step, logged
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.asynchronous.actors import Published
from jaxrl.runners.asynchronous.exchange import Delivery, Exchange
from jaxrl.runners.asynchronous.halves import Halves, Report
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState
from jaxrl.runners.summary import Summary
from jaxrl.runners.tally import Tally
from jaxrl.types import LearnerState, Metrics, PerEnv, Schedules, Tree


class Finished(NamedTuple):
    """What an actor hands in after a rollout."""

    report: Report
    totals: Metrics  # of the episodes that ended
    faults: np.ndarray


class AsyncLearner:
    def __init__(self, setup: Setup, halves: Halves, placement: Placement, like: Report) -> None:
        """`like` has the shapes and types of an actor's report."""
        self._setup, self._config, self._placement = setup, setup.config, placement
        self._keeps_per_env = not halves.per_env_with_actors
        name, whole = placement.axis.name, PartitionSpec()
        self._layout = Report(whole, like.trajectory and Trajectory.layout(name))
        self._like = placement.abstract(like, self._layout)
        reports = [self._layout._replace(actor=whole, usable=whole)]
        parts = (whole, whole, PartitionSpec(name))
        # Only `per_env` is donated: actors may still be acting with the learner.
        self._learn = placement.compile(
            functools.partial(_learn, setup.config, halves, placement.axis),
            (*parts, whole, reports * setup.config.reports_per_update),
            (*parts, whole),
            donate_argnums=2,
        )
        self._tally = Tally(setup.config, placement)

    def lower(self, state: TrainState) -> jax.stages.Lowered:
        reports = [self._like._replace(actor=np.int32(0), usable=np.True_)]
        return self._learn.lower(*self._arguments(state, reports * self._config.reports_per_update))

    def serve(
        self, exchange: Exchange, state: TrainState, updates: int
    ) -> tuple[TrainState, Summary]:
        """One chunk. The state's actors, and what they keep of `per_env`, are left as they were."""
        began, busy, lags = time.perf_counter(), 0.0, []
        self._tally.begin(state)
        for _ in range(updates):
            deliveries = exchange.take(self._config.reports_per_update)
            start = time.perf_counter()
            state, metrics = self._update(state, deliveries)
            exchange.publish(Published.of(self._setup, state), updated=metrics is not None)
            busy += time.perf_counter() - start

            found = np.any([delivery.content.faults for delivery in deliveries], 0)
            if metrics is not None:
                found[faults.CAUSES.index("the loss")] = not np.isfinite(metrics["loss"])
            self._tally.add(metrics, [delivery.content.totals for delivery in deliveries], found)
            lags += [delivery.lag for delivery in deliveries if self._usable(delivery)]

        timing = {
            "staleness": np.mean(lags, dtype=np.float32),
            "max_staleness": np.int32(max(lags)),
            "dropped": np.float32(1 - len(lags) / (updates * self._config.reports_per_update)),
            "learner_busy": np.float32(busy / (time.perf_counter() - began)),
        }
        state, summary = self._tally.summarize(state)
        return state, summary | timing

    def _update(
        self, state: TrainState, deliveries: Sequence[Delivery]
    ) -> tuple[TrainState, Metrics | None]:
        """The metrics are None if every report was too stale."""
        if not any(map(self._usable, deliveries)):
            return state.replace(step=state.step.plus(self._config.rollout_size)), None
        reports = [self._deliver(delivery) for delivery in deliveries]
        step, learner, per_env, metrics = self._learn(*self._arguments(state, reports))
        per_env = per_env if self._keeps_per_env else state.per_env
        metrics = jax.tree.map(np.asarray, metrics)
        return state.replace(step=step, learner=learner, per_env=per_env), metrics

    def _arguments(self, state: TrainState, reports: list[Report]) -> tuple[Tree, ...]:
        per_env = state.per_env if self._keeps_per_env else None
        return state.step, state.learner, per_env, state.hparams, reports

    def _usable(self, delivery: Delivery) -> bool:
        limit = self._config.staleness_limit
        return limit is None or delivery.lag <= limit

    def _deliver(self, delivery: Delivery) -> Report:
        """A report on the learner's devices."""
        report, placement = delivery.content.report, self._placement
        if placement.mesh is not None or self._config.actor_devices:
            report = jax.tree.map(
                lambda spec, part: jax.device_put(part, placement.sharding(spec)),
                self._layout,
                report,
            )
        usable = np.bool_(self._usable(delivery))
        return report._replace(actor=np.int32(delivery.actor), usable=usable)


def _learn(
    config: Config,
    halves: Halves,
    axis: Axis,
    step: Counter,
    learner: LearnerState,
    per_env: PerEnv,
    schedules: Schedules,
    reports: Sequence[Report],
) -> tuple[Counter, LearnerState, PerEnv, Metrics]:
    hparams = at_step(schedules, step)
    learner, per_env, metrics = halves.learner_update(learner, per_env, hparams, reports, axis)
    metrics = axis.mean(metrics | logged(config, hparams))
    return step.plus(config.rollout_size), learner, per_env, metrics
