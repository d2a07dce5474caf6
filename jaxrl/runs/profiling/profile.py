"""How fast a config trains on each kind of device, and where its time goes."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxrl.config import Config, as_config
from jaxrl.config.fields import validated
from jaxrl.config.types import Positive
from jaxrl.runners.devices.placement import Placement, platforms
from jaxrl.runners.state import TrainState
from jaxrl.runners.train import Train
from jaxrl.runs.make import make_train
from jaxrl.runs.profiling.advice import advice
from jaxrl.runs.profiling.time_split import time_split

_CHUNK_STEPS = 2048


@dataclasses.dataclass(frozen=True)
class Profile:
    """A config's speed on one kind of device."""

    platform: str
    steps_per_second: float
    start_seconds: float  # opening environments, compiling and the first chunk
    shares: dict[str, float]  # of the time, by what it went to
    summary: str
    advice: list[str]


def profile(config: Config | Mapping[str, Any], seconds: float = 3.0) -> list[Profile]:
    """Time a config for `seconds` on its `platform`, or else on each there is; fastest first."""
    config, seconds, found = as_config(config), validated("seconds", Positive, seconds), []
    default, *others = [config.platform] if config.platform else platforms()
    for platform in (default, *(x for x in others if jax.device_count(x) >= config.devices)):
        placed = config.replace(platform=platform)
        with Placement(placed).as_default():
            found.append(_profile(placed, seconds))
    return sorted(found, key=lambda profile: -profile.steps_per_second)


def _describe_split(
    train: Train, state: TrainState, speed: float, records: Sequence[Any], budget: float
) -> tuple[str, dict[str, float]]:
    """A line on where the time of a run at `speed` goes, and the shares in it."""
    if train.config.asynchronous:
        busy, lag, dropped = (
            float(np.mean([record[name] for record in records]))
            for name in ("learner_busy", "staleness", "dropped")
        )
        return (
            f"time: learning {busy:.0%}, the rest waiting for actors; their parameters were "
            f"{lag:.1f} updates behind, and {dropped:.1%} of rollouts too stale to use"
        ), {"learning": busy, "actors": 1 - busy}
    shares = time_split(train, state, train.config.rollout_size / speed, budget)
    return "time: " + ", ".join(f"{part} {share:.0%}" for part, share in shares.items()), shares


def _profile(config: Config, seconds: float) -> Profile:
    began = time.perf_counter()
    period = max(_CHUNK_STEPS, 8 * make_train(config).config.rollout_size * config.asynchronous)
    train = make_train(config.without_warm_up().replace(log_every=period))
    state, metrics = train.step(train.init(jax.random.key(config.seed)))
    first, ready = int(metrics["step"]), time.perf_counter()
    records: list[Any] = []
    while not records or time.perf_counter() - ready < seconds:
        state, metrics = train.step(state)
        records.append(metrics)
    speed = (int(metrics["step"]) - first) / (time.perf_counter() - ready)
    summary, shares = _describe_split(train, state, speed, records, seconds / 10)
    platform = train.placement.platform
    return Profile(platform, speed, ready - began, shares, summary, advice(train, shares))
