"""Proximal policy optimization (Schulman et al., 2017)."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax

from jaxrl import keys
from jaxrl.agents.actor_critic import ActorCritic, Learner, Samples
from jaxrl.agents.base import Hyper, Metrics
from jaxrl.axis import Axis
from jaxrl.config import PPOConfig
from jaxrl.networks.distributions import Distribution


def ppo_loss(
    policy: Distribution, value: jax.Array, samples: Samples, hyper: Hyper
) -> tuple[jax.Array, Metrics]:
    """The loss and the metrics of each sample: equations 7 to 9 of the paper."""
    ratio = jnp.exp(policy.log_prob(samples.action) - samples.policy.log_prob(samples.action))
    chex.assert_equal_shape([ratio, value, samples.advantage, samples.target])
    clipped = jnp.clip(ratio, 1 - hyper["clip_ratio"], 1 + hyper["clip_ratio"])
    policy_loss = -jnp.minimum(ratio * samples.advantage, clipped * samples.advantage)

    value_loss = 0.5 * (value - samples.target) ** 2
    if (limit := hyper["clip_value"]) is not None:
        # The limit is on the prediction's move. One on the error would silence large errors.
        near = samples.value + jnp.clip(value - samples.value, -limit, limit)
        value_loss = jnp.maximum(value_loss, 0.5 * (near - samples.target) ** 2)

    entropy, kl = policy.entropy(), samples.policy.kl(policy)
    loss = (
        policy_loss
        + hyper["value_coef"] * value_loss
        - hyper["entropy_coef"] * entropy
        + hyper["kl_coef"] * kl
    )
    return loss, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": kl,
        "clip_fraction": ratio != clipped,
    }


def adapt_kl_coef(coef: jax.Array, kl: jax.Array, target: jax.Array) -> jax.Array:
    """Section 4's rule, with RLlib's gentler constants."""
    factor = jnp.where(kl > 2 * target, 1.5, jnp.where(kl < target / 2, 0.5, 1.0))
    # The bounds keep a long streak from ending at 0 or infinity, from which there is no way back.
    return jnp.where(coef > 0, jnp.clip(coef * factor, 1e-8, 1e8), 0)


def shuffled(key: jax.Array, size: int) -> jax.Array:
    """A random order of `range(size)`.

    Each index rides in the low bits of a random word, so that one plain sort does it, several
    times faster than `jax.random.permutation`. Ties leave neighbours in order, which only
    matters once few random bits are left.
    """
    if size > 2**20:
        return jax.random.permutation(key, size)
    mask = jnp.uint32(2 ** (size - 1).bit_length() - 1)
    words = jax.random.bits(key, (size,), jnp.uint32) & ~mask | jnp.arange(size, dtype=jnp.uint32)
    return (lax.sort(words, is_stable=False) & mask).astype(jnp.int32)


class PPO(ActorCritic):
    config: PPOConfig

    def describe(self) -> list[str]:
        size = self.config.minibatch_size
        return [f"{self.config.num_epochs} epochs x {self.config.rollout_size // size} of {size:,}"]

    def learn(
        self, learner: Learner, hyper: Hyper, samples: Samples, axis: Axis
    ) -> tuple[Learner, Metrics]:
        given = hyper["kl_coef"]
        hyper = hyper | {"kl_coef": given * learner.kl_scale}
        key, epoch_keys = keys.advance(learner.key, self.config.num_epochs)
        # A recurrent network needs whole sequences, so those are shuffled instead of samples.
        span = self.config.shuffled_span
        size = len(samples.valid) // span
        orders = jax.vmap(lambda k: shuffled(jax.random.fold_in(k, axis.index), size))(epoch_keys)
        orders = orders[..., None] * span + jnp.arange(span)[None, None]

        def step(learner: Learner, rows: jax.Array) -> tuple[Learner, Any]:
            minibatch = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), samples)
            learner, metrics = self.gradient_step(ppo_loss, learner, hyper, minibatch, axis)
            # As one row of a table, the metrics take one kernel to store and not one each.
            return learner, {tuple(metrics): jnp.stack(list(metrics.values()))}

        minibatches = orders.reshape(-1, self.config.minibatch_size // axis.size)
        learner, tables = lax.scan(step, learner._replace(key=key), minibatches)
        ((names, table),) = tables.items()
        history = dict(zip(names, table.T, strict=True))

        if hyper["kl_target"] is not None:
            kl = axis.mean(history["kl"].reshape(self.config.num_epochs, -1)[-1].mean())
            kl_coef = adapt_kl_coef(hyper["kl_coef"], kl, hyper["kl_target"])
            scale = jnp.where(given > 0, kl_coef / jnp.where(given > 0, given, 1), 1)
            learner = learner._replace(kl_scale=scale)
        return learner, jax.tree.map(jnp.mean, history) | {"kl_coef": hyper["kl_coef"]}
