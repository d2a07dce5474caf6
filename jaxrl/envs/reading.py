"""The one rule for what each leaf of an observation is: pixels, symbols or numbers."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxrl.config import Config
from jaxrl.envs import convert
from jaxrl.errors import ConfigError, unknown
from jaxrl.spaces import MIN_PIXELS, Discrete, EnvSpec, Leaf, Observation

_FEW = 32  # an integer image with at most this many values is a board, and no picture


def read(spec: EnvSpec, space: Any, first: Callable[[], Any], config: Config) -> Observation:
    """`spec.observation` with each leaf's kind and layout decided.

    `space` is the declared one. `first` gives an observation, and is called only where the space
    leaves doubt.
    """
    leaves, first = spec.observation.arrays, functools.cache(first)
    if all(len(leaf.spec.shape) not in (3, 4) for leaf in leaves):
        config.refuse_unused("on observations without a channel axis", "channels")
    channels = config.channels or ("first" if spec.atari else None)
    names = [leaf.name for leaf in leaves]
    kinds = config.obs_kind
    kinds = kinds if isinstance(kinds, Mapping) else dict.fromkeys({*names} - {spec.mask}, kinds)
    for name in kinds.keys() - names:
        raise unknown("observation entry in obs_kind", name, filter(None, names))

    decided = []
    for leaf, (_, declared) in zip(leaves, convert.branches(space), strict=True):
        leaf = leaf._replace(spec=_with_channels(leaf.spec, channels))
        kind = kinds.get(leaf.name) or _kind(leaf, declared, first, spec)
        decided.append(leaf._replace(spec=_read_as(kind, leaf, declared)))
    return Observation.of_leaves(tuple(decided)) if spec.observation.leaves else decided[0].spec


def _with_channels(spec: Observation, channels: str | None) -> Observation:
    if len(spec.shape) not in (3, 4):
        return spec
    first = channels == "first" if channels else spec.shape[-3] < min(spec.shape[-2:])
    return dataclasses.replace(spec, channels_first=first)


def _side(spec: Observation) -> int:
    """The shorter side of `spec` taken as an image, or 0 if it cannot be one."""
    return min(spec.image_shape[:2]) if len(spec.shape) in (2, 3, 4) else 0


def _kind(leaf: Leaf, declared: Any, first: Callable[[], Any], env: EnvSpec) -> str:
    spec, side = leaf.spec, _side(leaf.spec)
    if leaf.name == env.mask:
        return "numbers"
    if convert.is_a(declared, "Discrete", "MultiDiscrete"):
        return "symbols"
    if side < 3:
        return "numbers"
    low, high = convert.bounds(declared)
    if np.issubdtype(declared.dtype, np.integer) and 2 < high.max() - low.min() + 1 <= _FEW:
        # One-hot would drop a value that the space does not admit, and declarations can be wrong.
        admitted = np.isin(leaf.of(first()), np.arange(low.min(), high.max() + 1)).all()
        return "symbols" if admitted else "numbers"
    if spec.scale != 1:
        # Boards of small codes are often declared as 0 to 255, and dividing would erase them.
        sure = side >= MIN_PIXELS or env.atari
        return "pixels" if sure or not 0 < np.max(leaf.of(first())) < _FEW else "numbers"
    unit = (low.min(), high.max()) == (0, 1)
    return "pixels" if unit and (len(spec.shape) > 2 or side >= MIN_PIXELS) else "numbers"


def _read_as(kind: str, leaf: Leaf, declared: Any) -> Observation:
    spec, side = leaf.spec, _side(leaf.spec)
    if kind == "pixels" and side < 3:
        raise ConfigError(f"{leaf.label} has shape {spec.shape}, so it cannot be pixels")
    # A table of numbers has two axes too, but it is seldom both large and square.
    photo = spec.scale != 1 or (side >= MIN_PIXELS and len(set(spec.shape)) == 1)
    image = side >= 3 and (kind != "numbers" or len(spec.shape) > 2 or photo)
    spec = dataclasses.replace(spec, kind=kind, image=image)
    if kind != "symbols":
        return spec
    low, high = (spec.channels_last(x, np) for x in convert.bounds(declared))
    if not np.isfinite(high - low).all() or np.issubdtype(declared.dtype, np.floating):
        raise ConfigError(f"{leaf.label} cannot be symbols: its space is not of bounded integers")
    width = low.shape[-1] if spec.has_channels else 1
    ends = zip(low.reshape(-1, width).min(0), high.reshape(-1, width).max(0), strict=True)
    return dataclasses.replace(
        spec, symbols=tuple(Discrete(int(b - a) + 1, int(a)) for a, b in ends)
    )
