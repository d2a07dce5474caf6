"""Q-learning's losses. Each gives the loss and the replay priority of every sample."""

import chex
import jax
import jax.numpy as jnp
import optax


def td_loss(
    q: jax.Array,
    next_q: jax.Array,
    reward: jax.Array,
    discount: jax.Array,
    huber_delta: jax.Array | None,
) -> tuple[jax.Array, jax.Array]:
    """Mnih et al., 2015. `q` is of the action taken, `next_q` of the one to bootstrap from."""
    chex.assert_equal_shape([q, next_q, reward, discount])
    error = q - jax.lax.stop_gradient(reward + discount * next_q)
    loss = 0.5 * error**2 if huber_delta is None else optax.huber_loss(error, delta=huber_delta)
    return loss, jnp.abs(error)


def project(probs: jax.Array, points: jax.Array, atoms: jax.Array) -> jax.Array:
    """Share the probability at each point between its two nearest, evenly spaced atoms."""
    points = jnp.clip(points, atoms[0], atoms[-1])
    distance = jnp.abs(points[..., None] - jax.lax.broadcast_to_rank(atoms, points.ndim + 1))
    nearness = 1 - distance / (atoms[1] - atoms[0])
    return (probs[..., None] * jnp.maximum(nearness, 0)).sum(-2)


def categorical_loss(
    logits: jax.Array,
    next_logits: jax.Array,
    reward: jax.Array,
    discount: jax.Array,
    atoms: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Bellemare et al., 2017. The loss, which is also the priority, is the KL from the target."""
    chex.assert_equal_shape([logits, next_logits])
    points = reward[:, None] + discount[:, None] * atoms[None]
    target = jax.lax.stop_gradient(project(jax.nn.softmax(next_logits), points, atoms))
    kl = (jax.scipy.special.xlogy(target, target) - target * jax.nn.log_softmax(logits)).sum(-1)
    return kl, jnp.maximum(kl, 0)
