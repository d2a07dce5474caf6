"""Action distributions, each for a batch.

`sample` takes a key, or a key for each row, or noise that was drawn beforehand. A rollout is
fastest if it draws the noise for all its steps at once.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxrl.spaces import Action, Discrete, MultiDiscrete

NEVER = -1e30  # the score of a masked action; finite, so that an empty mask gives no NaN
_BELOW_ONE = 1 - 2**-24
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def _noise(given: jax.Array, draw: Callable[..., jax.Array], shape: tuple[int, ...]) -> jax.Array:
    if jnp.issubdtype(given.dtype, jnp.floating):
        return given
    if given.dtype == jnp.uint32:  # from `jax.random.PRNGKey`
        given = jax.random.wrap_key_data(given)
    each = jax.vmap(lambda key: draw(key, shape[given.ndim :], jnp.float32))
    return each(given.ravel()).reshape(shape)


@jax.tree_util.register_pytree_node_class
class Categorical:
    """One choice, from logits of shape (..., actions). `self.logits` are the log-probabilities."""

    def __init__(self, logits: jax.Array) -> None:
        self.logits = jax.nn.log_softmax(logits)

    def tree_flatten(self) -> tuple[tuple[jax.Array], None]:
        return (self.logits,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple[jax.Array]) -> Self:
        made = object.__new__(cls)  # they are normalized already
        (made.logits,) = leaves
        return made

    def sample(self, noise: jax.Array) -> jax.Array:
        """`noise` is keys, or Gumbel noise in the shape of the logits."""
        gumbel = _noise(noise, jax.random.gumbel, self.logits.shape)
        return greedy(self.logits + gumbel)

    def mode(self) -> jax.Array:
        return greedy(self.logits)

    def log_prob(self, action: jax.Array) -> jax.Array:
        return pick(self.logits, action)

    def entropy(self) -> jax.Array:
        return -(jnp.exp(self.logits) * self.logits).sum(-1)

    def kl(self, other: "Categorical") -> jax.Array:
        return (jnp.exp(self.logits) * (self.logits - other.logits)).sum(-1)


class MultiCategorical(NamedTuple):
    """Independent choices."""

    each: Categorical  # (..., choices, options)

    def sample(self, noise: jax.Array) -> jax.Array:
        return self.each.sample(noise)

    def mode(self) -> jax.Array:
        return self.each.mode()

    def log_prob(self, action: jax.Array) -> jax.Array:
        return self.each.log_prob(action).sum(-1)

    def entropy(self) -> jax.Array:
        return self.each.entropy().sum(-1)

    def kl(self, other: "MultiCategorical") -> jax.Array:
        return self.each.kl(other.each).sum(-1)


class Gaussian(NamedTuple):
    """Independent real numbers. Both fields have the same shape."""

    mean: jax.Array  # (..., dimensions)
    log_std: jax.Array

    def sample(self, noise: jax.Array) -> jax.Array:
        """`noise` is keys, or standard normal noise in the shape of the mean."""
        normal = _noise(noise, jax.random.normal, self.mean.shape)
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


def from_scores(
    space: Discrete | MultiDiscrete, scores: jax.Array, allowed: jax.Array | None
) -> Distribution:
    """From logits of shape (batch, the options of all choices), and the action mask."""
    if isinstance(space, Discrete):
        return Categorical(masked(scores, allowed))
    # Padding ranks below masked options, so that even an empty mask gives a real one.
    return MultiCategorical(Categorical(space.by_choice(masked(scores, allowed), 2 * NEVER)))


def draw_noise(space: Action, key: jax.Array, steps: int) -> jax.Array:
    """What `sample` of the space's `Distribution` takes, for so many steps."""
    if isinstance(space, Discrete):
        return jax.random.gumbel(key, (steps, space.n), jnp.float32)
    if isinstance(space, MultiDiscrete):
        return jax.random.gumbel(key, (steps, len(space.counts), max(space.counts)), jnp.float32)
    return jax.random.normal(key, (steps, space.size), jnp.float32)


class SquashedGaussian(NamedTuple):
    """The tanh of a Gaussian, which lies between -1 and 1 (Haarnoja et al., 2018, appendix C)."""

    mean: jax.Array  # (..., dimensions), before the tanh
    log_std: jax.Array

    def sample(self, noise: jax.Array) -> jax.Array:
        """`noise` is keys, or standard normal noise in the shape of the mean."""
        return jnp.tanh(Gaussian(*self).sample(noise))

    def mode(self) -> jax.Array:
        """The tanh of the mean, which is each dimension's median."""
        return jnp.tanh(self.mean)

    def sample_and_log_prob(self, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        """It stays exact where an action rounds to a bound, which `log_prob` cannot."""
        normal = _noise(noise, jax.random.normal, self.mean.shape)
        x = Gaussian(*self).sample(normal)
        log_density = -(0.5 * normal**2 + self.log_std + _HALF_LOG_2PI)
        return jnp.tanh(x), (log_density - _log_tanh_slope(x)).sum(-1)

    def log_prob(self, action: jax.Array) -> jax.Array:
        """An action on a bound counts as the nearest float32 inside it."""
        x = jnp.arctanh(jnp.clip(action, -_BELOW_ONE, _BELOW_ONE))
        return Gaussian(*self).log_prob(x) - _log_tanh_slope(x).sum(-1)


def _log_tanh_slope(x: jax.Array) -> jax.Array:
    """log(1 - tanh(x) ** 2), in a form that stays finite."""
    return 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))


class EpsilonGreedy(NamedTuple):
    """The action of the highest value, or with the chance `epsilon`, any that is allowed."""

    q: jax.Array  # (batch, actions), already `masked`
    epsilon: ArrayLike
    allowed: jax.Array | None = None

    def sample(self, noise: jax.Array) -> jax.Array:
        """`noise` is keys, or uniform noise of shape (batch, 2)."""
        uniform = _noise(noise, jax.random.uniform, (self.q.shape[0], 2))
        chance, which, allowed = uniform[:, 0], uniform[:, 1], self.allowed
        count = self.q.shape[1] if allowed is None else allowed.sum(-1, dtype=jnp.int32)
        rank = jnp.minimum((which * count).astype(jnp.int32), count - 1)
        random = rank if allowed is None else greedy(allowed.cumsum(-1) > rank[:, None])
        return jnp.where(chance < self.epsilon, random, self.mode())

    def mode(self) -> jax.Array:
        return greedy(self.q)


def greedy(scores: jax.Array) -> jax.Array:
    return jnp.argmax(scores, -1).astype(jnp.int32)


def masked(scores: jax.Array, allowed: jax.Array | None) -> jax.Array:
    return scores if allowed is None else jnp.where(allowed, scores, NEVER)


def pick(values: jax.Array, index: jax.Array) -> jax.Array:
    """`values[..., index]`, as a masked sum: a gather's gradient is a slow scatter."""
    options = lax.broadcast_to_rank(jnp.arange(values.shape[-1]), index.ndim + 1)
    return jnp.where(options == index[..., None], values, 0).sum(-1)
