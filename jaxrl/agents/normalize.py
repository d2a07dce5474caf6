"""Running statistics that stay accurate in float32."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl.axis import ALONE, Axis
from jaxrl.counter import Counter
from jaxrl.errors import ConfigError
from jaxrl.networks.encoding import encode, tracked
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec
from jaxrl.types import Inputs

__all__ = ["initial_obs_stats", "standardized", "summarize_obs"]

LIMIT = 10.0  # normalized observations and rewards are clipped to this size


class Summary(NamedTuple):
    size: jax.Array
    mean: jax.Array
    var: jax.Array


def summarize(x: jax.Array, valid: jax.Array, axis: Axis = ALONE) -> Summary:
    """The mean and variance of `x` over the axes that `valid` has, and over all replicas."""
    shares = axis.shares(valid)
    leading = tuple(range(shares.ndim))
    shares = jnp.expand_dims(shares, tuple(range(shares.ndim, x.ndim)))
    # Summing offsets from one sample keeps a large mean from swamping a small spread.
    origin = axis.first(x[(0,) * len(leading)])
    x -= jnp.expand_dims(origin, leading)
    offset = axis.sum((shares * x).sum(leading))
    var = axis.sum((shares * (x - jnp.expand_dims(offset, leading)) ** 2).sum(leading))
    return Summary(axis.sum(valid.sum(dtype=jnp.int32)), origin + offset, var)


class RunningStats(NamedTuple):
    """A running mean and variance. `stats.merge(summarize(x, valid, axis))` takes in a batch."""

    count: Counter  # type: ignore[assignment]
    mean: jax.Array
    var: jax.Array
    # What rounding took from the last updates. Without it the statistics freeze in a long run.
    lost: tuple[jax.Array, jax.Array]

    @classmethod
    def create(cls, shape: tuple[int, ...] = ()) -> "RunningStats":
        zeros = jnp.zeros(shape, jnp.float32)
        return cls(Counter.of(0), zeros, zeros + 1, (zeros, zeros))

    @property
    def std(self) -> jax.Array:
        # A fixed floor would be a unit. This one only keeps rounding from passing for a signal.
        return jnp.maximum(jnp.sqrt(jnp.maximum(self.var, 1e-36)), 1e-6 * jnp.abs(self.mean))

    @property
    def root_mean_square(self) -> jax.Array:
        return jnp.hypot(self.mean, self.std)

    def merge(self, summary: Summary) -> "RunningStats":
        """Take in a `Summary` (Chan et al., 1979)."""
        added, mean, var = summary
        count = self.count.plus(added)
        share = added / jnp.maximum(count.approximate(), 1)
        shift = mean - self.mean
        # Subtracting the initial 1 from a small first variance would round it away.
        before = jnp.where(self.count.approximate() > 0, self.var, self.var * (1 - share))
        steps = (share * shift, share * (var - before + (1 - share) * shift**2))
        mean, mean_lost = _kahan_add(self.mean, steps[0] + self.lost[0])
        var, var_lost = _kahan_add(before, steps[1] + self.lost[1])
        return RunningStats(count, mean, var, (mean_lost, var_lost))

    def standardize(self, x: jax.Array) -> jax.Array:
        """A batch with the mean removed, divided by the deviation, and clipped."""
        return jnp.clip((x - self.mean[None]) / self.std[None], -LIMIT, LIMIT)


def _kahan_add(total: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
    new = total + step
    return new, step - (new - total)


def initial_obs_stats(spec: EnvSpec) -> RunningStats:
    """Empty statistics for the numbers in an observation."""
    if spec.observation.leaves and not spec.numbers:
        raise ConfigError("normalize_obs has no effect: no leaf of the observation is numbers")
    return RunningStats.create(tracked(spec, spec.blank_obs()).shape[1:])


def summarize_obs(spec: EnvSpec, trajectory: Trajectory, axis: Axis) -> Summary:
    """What a rollout adds to those statistics, for their `merge`."""
    return summarize(tracked(spec, trajectory.obs), trajectory.valid, axis)


def standardized(
    spec: EnvSpec, stats: RunningStats | None, obs: jax.Array, *, critic: bool = False
) -> Inputs:
    """A batch of stored observations as the network sees it."""
    return encode(spec, obs, None if stats is None else stats.standardize, critic=critic)
