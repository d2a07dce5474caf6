"""Settings that live in the state: overrides and schedules."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.base import Hyper
from jaxrl.config import Config
from jaxrl.counter import Counter
from jaxrl.errors import ConfigError, unknown


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def under_transform(tree: Any) -> bool:
    """Whether `tree` is traced, or a `jit` around this call would trace what is made of it."""
    return is_traced((tree, jnp.add(0, 0)))


def initial(config: Config, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """The traced settings as arrays. Overrides whose value is known are checked like settings."""
    hyper, overrides = config.traced(), dict(overrides or {})
    for name in overrides:
        if name not in config.fields() | hyper:
            raise unknown("setting", name, hyper)
        if name not in hyper:
            raise ConfigError(
                f"{name} shapes the compiled program, so it belongs in the config; "
                f"these can be overridden: {', '.join(hyper)}"
            )
    traced = {name: jnp.asarray(x, jnp.float32) for name, x in overrides.items() if is_traced(x)}
    for name, value in traced.items():
        if value.shape and value.shape[1:] != (2,):
            raise ConfigError(f"{name} should be one number or a schedule, got shape {value.shape}")
    # A stand-in for each traced value shows whether that setting has any effect in this config.
    hyper = config.replace(**overrides | dict.fromkeys(traced, 0.25)).traced()
    return {k: v if v is None else np.asarray(v, np.float32) for k, v in hyper.items()} | traced


def logged(hyper: Hyper) -> dict[str, jax.Array]:
    """The settings that show among the metrics."""
    return {} if hyper["lr"] is None else {"lr": hyper["lr"]}


def at_step(hyper: dict[str, Any], step: Counter) -> Hyper:
    """Each setting's value at `step`."""

    def value(setting: jax.Array) -> jax.Array:
        if setting.ndim == 0:
            return setting
        steps, values = jnp.asarray(setting).T
        return interpolate(step.approximate(), steps, values)

    return jax.tree.map(value, hyper)


def interpolate(x: jax.Array, xs: jax.Array, ys: jax.Array) -> jax.Array:
    """`jnp.interp`, which searches in a loop, by comparisons alone."""
    passed = (xs <= x).sum()
    before, after = jnp.maximum(passed - 1, 0), jnp.minimum(passed, len(xs) - 1)
    span = xs[after] - xs[before]
    share = (x - xs[before]) / jnp.where(span > 0, span, 1)
    low, high = jnp.minimum(ys[before], ys[after]), jnp.maximum(ys[before], ys[after])
    # Rounding could otherwise take a rate below zero.
    return jnp.clip(ys[before] + share * (ys[after] - ys[before]), low, high)
