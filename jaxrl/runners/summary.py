"""The metrics of a chunk, whichever runner took its updates."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.counter import Counter
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners import faults
from jaxrl.runners.acting.rollout import Episodes
from jaxrl.runners.state import TrainState
from jaxrl.spaces import EnvSpec
from jaxrl.types import Metrics

EPISODE_METRICS = ("episode_return", "episode_length")
INFO = "info/"  # begins the name of each metric that `info_metrics` asks for

Summary = dict[str, Any]
"""A chunk's metrics, with its "step", its "faults", and which metrics are "known"."""


def observe(spec: EnvSpec, trajectory: Trajectory, episodes: Episodes) -> tuple[Metrics, jax.Array]:
    """The totals of the episodes that ended in a rollout, and any faults in it."""
    totals = {
        "episodes": episodes.ended.sum(dtype=jnp.int32),
        "episode_return": jnp.where(episodes.ended, episodes.score, 0).sum(),
        "episode_length": jnp.where(episodes.ended, episodes.length, 0).sum(dtype=jnp.float32),
    }
    totals |= {INFO + x: jnp.where(episodes.ended, y, 0).sum() for x, y in episodes.info.items()}
    stored = (trajectory.obs, trajectory.final_obs, trajectory.last_obs)
    observations = jax.tree.map(spec.observation.unpack, stored)
    # The scores show an infinite reward even where the trajectory's are clipped.
    return totals, faults.found_in(observations, episodes.score, (), ())


def updates_due(config: Config, period: int, step: Counter) -> jax.Array:
    """`period`, or as many as are left before `total_steps`."""
    left = step.until(config.total_steps)
    last = jnp.minimum((left - 1) // config.rollout_size + 1, period)
    return jnp.where(left > 0, last, period).astype(jnp.int32)


def summarize(
    config: Config,
    axis: Axis,
    state: TrainState,
    begun: Counter,
    updates: jax.Array | int,
    means: Metrics,
    totals: Metrics,
    first: jax.Array,
) -> tuple[Metrics, Summary]:
    """The state's `last_episodes` and the summary, after a chunk that began at step `begun`.

    A metric without a value is not "known". A NaN in its place would trip `jax_debug_nans`.
    """
    first = faults.note(first, updates - 1, faults.found_in((), (), (), state.learner))
    means, totals, known = dict(axis.mean(means)), axis.sum(totals), {}
    if (share := means.pop("learning", None)) is not None:
        for name in sorted(means.keys() - config.marked("logged")):
            means[name], known[name] = means[name] / jnp.where(share > 0, share, 1), share > 0
    count = totals["episodes"]
    last = {
        name: jnp.where(count > 0, totals[name] / jnp.maximum(count, 1), state.last_episodes[name])
        for name in EPISODE_METRICS
    }
    known |= dict.fromkeys(last, last["episode_length"] > 0)
    for name in (x for x in totals if x.startswith(INFO)):
        means[name], known[name] = totals[name] / jnp.maximum(count, 1), count > 0
    ending: Summary = {"step": state.step, "known": known, "faults": (axis.min(first), begun)}
    return last, means | last | {"episodes": count} | ending
