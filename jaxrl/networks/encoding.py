"""Stored observations as networks see them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.spaces import EnvSpec, Observation
from jaxrl.types import Inputs


def encode(
    spec: EnvSpec,
    obs: jax.Array,
    standardize: Callable[[jax.Array], jax.Array] | None = None,
    *,
    critic: bool = False,
) -> Inputs:
    """A network's input, from observations as rollouts and replay store them.

    The result is float32, with pixels scaled, channels last and symbols one-hot. For a Dict or
    Tuple it is a flat dict of such arrays. `obs` may have any leading axes.
    `standardize` is applied to what `tracked` gives. Only with `critic` does the dict have the
    entries in `spec.critic_only`.
    """
    if not spec.observation.leaves:
        x = _array(spec.observation, obs)
        return x if standardize is None else standardize(x)
    stored = spec.observation.unpack(obs)
    leaves = {leaf.name: _array(leaf.spec, stored[leaf.name]) for leaf in spec.observation.leaves}
    if standardize is not None:
        ends = np.cumsum([np.prod(leaf.spec.shape, dtype=int) for leaf in spec.numbers])
        parts = jnp.split(standardize(tracked(spec, obs)), ends[:-1].tolist(), -1)
        for leaf, x in zip(spec.numbers, parts, strict=True):
            leaves[leaf.name] = x.reshape(leaves[leaf.name].shape)
    return {name: x for name, x in leaves.items() if critic or name not in spec.critic_only}


def tracked(spec: EnvSpec, obs: jax.Array) -> jax.Array:
    """What a normalizer sees: all of an array, or a Dict's numbers side by side."""
    x = encode(spec, obs, critic=True)
    if not spec.observation.leaves:
        return x
    return jnp.concatenate([x[leaf.name].reshape(*obs.shape[:-1], -1) for leaf in spec.numbers], -1)


def _array(spec: Observation, obs: jax.Array) -> jax.Array:
    obs = spec.channels_last(obs)
    if not spec.symbols:
        return obs.astype(jnp.float32) * spec.scale
    # Each channel becomes one channel for each of its values.
    values = np.concatenate([x.start + np.arange(x.n, dtype=np.int32) for x in spec.symbols])
    obs = obs if spec.has_channels else obs[..., None]
    if len(spec.symbols) > 1:
        obs = obs[..., np.repeat(np.arange(len(spec.symbols)), [x.n for x in spec.symbols])]
    return (obs == values[(None,) * (obs.ndim - 1)]).astype(jnp.float32)
