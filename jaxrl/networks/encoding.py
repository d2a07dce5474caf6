"""Stored observations as networks see them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.spaces import EnvSpec, Observation


def encode(
    spec: EnvSpec, obs: jax.Array, standardize: Callable[[jax.Array], jax.Array] | None = None
) -> Any:
    """float32, scaled, channels last, one-hot; for a Dict or Tuple, its leaves by name.

    `standardize` is applied to what `tracked` gives.
    """
    if not spec.observation.leaves:
        x = _array(spec.observation, obs)
        return x if standardize is None else standardize(x)
    stored = spec.observation.unpack(obs)
    leaves = {leaf.name: _array(leaf.spec, stored[leaf.name]) for leaf in spec.observation.leaves}
    if standardize is not None:
        ends = np.cumsum([np.prod(leaf.spec.shape, dtype=int) for leaf in spec.vectors])
        parts = jnp.split(standardize(tracked(spec, obs)), ends[:-1].tolist(), -1)
        for leaf, x in zip(spec.vectors, parts, strict=True):
            leaves[leaf.name] = x.reshape(leaves[leaf.name].shape)
    return leaves


def tracked(spec: EnvSpec, obs: jax.Array) -> jax.Array:
    """What a normalizer sees: all of an array, or a Dict's vectors side by side."""
    x = encode(spec, obs)
    if not spec.observation.leaves:
        return x
    return jnp.concatenate([x[leaf.name].reshape(*obs.shape[:-1], -1) for leaf in spec.vectors], -1)


def _array(spec: Observation, obs: jax.Array) -> jax.Array:
    if spec.categories is not None:
        return jax.nn.one_hot(obs - spec.categories.start, spec.categories.n, dtype=jnp.float32)
    if spec.channels_first:
        obs = jnp.moveaxis(obs, -3, -1)
    return obs.astype(jnp.float32) * spec.scale
