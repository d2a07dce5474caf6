"""Action distributions. Noise is drawn apart from sampling, so a rollout draws it at once."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

NEVER = -1e30  # the score of a masked action; finite, so that an empty mask gives no NaN
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Categorical(NamedTuple):
    logits: jax.Array  # (..., actions), normalized

    def sample(self, gumbel: jax.Array) -> jax.Array:
        return jnp.argmax(self.logits + gumbel, -1).astype(jnp.int32)

    def mode(self) -> jax.Array:
        return jnp.argmax(self.logits, -1).astype(jnp.int32)

    def log_prob(self, action: jax.Array) -> jax.Array:
        return pick(self.logits, action)

    def entropy(self) -> jax.Array:
        return -(jnp.exp(self.logits) * self.logits).sum(-1)

    def kl(self, other: "Categorical") -> jax.Array:
        return (jnp.exp(self.logits) * (self.logits - other.logits)).sum(-1)


class MultiCategorical(NamedTuple):
    """Independent choices."""

    each: Categorical  # (..., choices, options)

    def sample(self, gumbel: jax.Array) -> jax.Array:
        return self.each.sample(gumbel)

    def mode(self) -> jax.Array:
        return self.each.mode()

    def log_prob(self, action: jax.Array) -> jax.Array:
        return self.each.log_prob(action).sum(-1)

    def entropy(self) -> jax.Array:
        return self.each.entropy().sum(-1)

    def kl(self, other: "MultiCategorical") -> jax.Array:
        return self.each.kl(other.each).sum(-1)


class Gaussian(NamedTuple):
    mean: jax.Array  # (..., dimensions)
    log_std: jax.Array

    def sample(self, normal: jax.Array) -> jax.Array:
        return self.mean + jnp.exp(self.log_std) * normal

    def mode(self) -> jax.Array:
        return self.mean

    def log_prob(self, action: jax.Array) -> jax.Array:
        z = (action - self.mean) * jnp.exp(-self.log_std)
        return -(0.5 * z**2 + self.log_std + _HALF_LOG_2PI).sum(-1)

    def entropy(self) -> jax.Array:
        return (self.log_std + _HALF_LOG_2PI + 0.5).sum(-1)

    def kl(self, other: "Gaussian") -> jax.Array:
        log_ratio = self.log_std - other.log_std
        z = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return (0.5 * (jnp.exp(2 * log_ratio) + z**2 - 1) - log_ratio).sum(-1)


Distribution = Categorical | MultiCategorical | Gaussian


def masked(scores: jax.Array, allowed: jax.Array | None) -> jax.Array:
    return scores if allowed is None else jnp.where(allowed, scores, NEVER)


def pick(values: jax.Array, index: jax.Array) -> jax.Array:
    """`values[..., index]`, as a masked sum: a gather's gradient is a slow scatter."""
    options = lax.broadcast_to_rank(jnp.arange(values.shape[-1]), index.ndim + 1)
    return jnp.where(options == index[..., None], values, 0).sum(-1)
