"""The learner's side of asynchronous training: take reports as they come, and learn from them."""

import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import PartitionSpec

from jaxrl.agents.base import Agent, Metrics, Report
from jaxrl.axis import Axis
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners import chunk, faults
from jaxrl.runners.devices import Placement
from jaxrl.runners.exchange import Delivery, Exchange
from jaxrl.runners.hyper import at_step, logged
from jaxrl.runners.state import TrainState


class Finished(NamedTuple):
    """What an actor hands in after a rollout."""

    report: Report
    totals: Any  # of the episodes that ended
    faults: Any


def published(state: TrainState) -> tuple[Any, ...]:
    """What actors start a rollout from."""
    return state.learner.for_acting(), state.hyper, state.step


class Server:
    def __init__(self, agent: Agent, placement: Placement) -> None:
        self._agent, self._placement, self._config = agent, placement, agent.config
        name, whole = placement.axis.name, PartitionSpec()
        self._layout = Report(whole, None if agent.sends_gradients else Trajectory.layout(name))
        reports = [
            self._layout._replace(actor=whole, usable=whole)
        ] * agent.config.reports_per_update
        parts = (whole, whole, PartitionSpec(name))
        # Only the memory is donated: actors may still be acting with the learner.
        self.learn = placement.compile(
            functools.partial(_learn, agent, placement.axis),
            (*parts, whole, reports),
            (*parts, whole),
            donate_argnums=2,
        )
        self._summarize = jax.jit(functools.partial(chunk.summarize, agent, Axis()))

    def lower(self, state: TrainState, like: Report) -> jax.stages.Lowered:
        report = self._placement.abstract(like, self._layout)
        reports = [report._replace(actor=np.int32(0), usable=np.True_)]
        return self.learn.lower(*self._arguments(state, reports * self._config.reports_per_update))

    def serve(self, exchange: Exchange, state: TrainState, updates: int) -> tuple[TrainState, Any]:
        """One chunk. The state's actors, and their memory, are left as they were."""
        begun, began, busy = state.step, time.perf_counter(), 0.0
        first = np.full(len(faults.CAUSES), faults.NONE, np.int32)
        learned: list[Metrics] = []
        totals, lags = [], []
        for update in range(updates):
            deliveries = exchange.take(self._config.reports_per_update)
            start = time.perf_counter()
            state, metrics = self._update(state, deliveries)
            exchange.publish(published(state), updated=metrics is not None)
            busy += time.perf_counter() - start

            found = np.any([delivery.content.faults for delivery in deliveries], 0)
            if metrics is not None:
                learned.append(metrics)
                found[faults.CAUSES.index("the loss")] = not np.isfinite(metrics["loss"])
            first[found & (first == faults.NONE)] = update
            totals += [delivery.content.totals for delivery in deliveries]
            lags += [delivery.lag for delivery in deliveries if self._usable(delivery)]

        means = jax.tree.map(lambda *x: np.mean(x, dtype=np.float32), *learned)
        pace = {
            "staleness": np.mean(lags, dtype=np.float32),
            "max_staleness": np.int32(max(lags)),
            "dropped": np.float32(1 - len(lags) / len(totals)),
            "learner_busy": np.float32(busy / (time.perf_counter() - began)),
        }
        total = jax.tree.map(lambda *x: np.sum(x, dtype=x[0].dtype), *totals)
        light = state.replace(memory=None, actors=None, host=None)
        last, summary = self._summarize(light, begun, updates, means, total, first)
        return state.replace(last_episodes=last), summary | pace

    def _update(self, state: TrainState, deliveries: Sequence[Delivery]) -> tuple[TrainState, Any]:
        """The metrics are None if every report was too stale."""
        if not any(map(self._usable, deliveries)):
            return state.replace(step=state.step.plus(self._config.rollout_size)), None
        reports = [self._deliver(delivery) for delivery in deliveries]
        step, learner, memory, metrics = self.learn(*self._arguments(state, reports))
        memory = memory if self._agent.off_policy else state.memory
        return state.replace(step=step, learner=learner, memory=memory), jax.device_get(metrics)

    def _arguments(self, state: TrainState, reports: list[Report]) -> tuple[Any, ...]:
        memory = state.memory if self._agent.off_policy else None
        return state.step, state.learner, memory, state.hyper, reports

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
    agent: Agent, axis: Axis, step: Any, learner: Any, memory: Any, hyper: Any, reports: Any
) -> tuple[Any, ...]:
    now = at_step(hyper, step)
    learner, memory, metrics = agent.receive(learner, memory, now, reports, axis)
    metrics = axis.mean(metrics | logged(now))
    return step.plus(agent.config.rollout_size), learner, memory, metrics
