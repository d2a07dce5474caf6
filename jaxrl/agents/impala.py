"""IMPALA (Espeholt et al., 2018): actors send trajectories, and V-trace corrects for their lag."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.agents.a2c import A2C, a2c_loss
from jaxrl.agents.actor_critic import Learner, Samples
from jaxrl.agents.base import Hyper, Metrics, Report
from jaxrl.agents.optimizer import descend
from jaxrl.agents.returns import vtrace
from jaxrl.axis import Axis
from jaxrl.networks.actor_critic import Prediction
from jaxrl.replay.trajectory import Trajectory


class IMPALA(A2C):
    def report(
        self, learner: Learner, memory: jax.Array, hyper: Hyper, trajectory: Trajectory
    ) -> tuple[jax.Array, Report]:
        memory, trajectory, seen = self.prepare(learner, memory, hyper, trajectory, Axis())
        return memory, Report(seen, trajectory._replace(extras=(trajectory.extras[0], None)))

    def receive(
        self, learner: Learner, memory: Any, hyper: Hyper, reports: Sequence[Report], axis: Axis
    ) -> tuple[Learner, Any, Metrics]:
        t = Trajectory.join([report.trajectory for report in reports])
        usable = jnp.stack([report.usable for report in reports])
        usable = t.valid & jnp.repeat(usable, t.valid.shape[1] // len(reports))[None]

        samples = self.assemble(t, t.reward, t.reward, t.reward, axis)  # estimates to follow
        samples = samples._replace(valid=self.flatten(usable))

        def estimate(now: Prediction) -> Samples:
            new, old = (policy.log_prob(samples.action) for policy in (now.policy, samples.policy))
            ratio, values = map(self.unflatten, lax.stop_gradient((jnp.exp(new - old), now.value)))
            next_values = self.next_values(learner, t, values)
            decay = hyper["gamma"], hyper["gae_lambda"]
            reward, terminated = t.outcome(values)
            targets, advantages = vtrace(
                reward, values, next_values, terminated, t.truncated, ratio, *decay
            )
            return self.assemble(t, values, advantages, targets, axis)

        grads, metrics = self.gradient(a2c_loss, learner, hyper, samples, axis, estimate)
        updated = descend(self.config.optimizer, hyper, learner, grads)
        for report in reports:
            updated = updated.absorb(report.notes)
        return updated, memory, metrics
