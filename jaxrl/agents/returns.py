"""Return estimators. Time is axis 0, and any further axes are a batch."""

import chex
import jax
import jax.numpy as jnp
from jax import lax


def accumulate(terms: jax.Array, decays: jax.Array, reverse: bool = False) -> jax.Array:
    """y[t] = terms[t] + decays[t] * y[t - 1], or y[t + 1] in reverse, starting from 0."""

    def step(total: jax.Array, item: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = item[0] + item[1] * total
        return total, total

    def in_turn(terms: jax.Array, decays: jax.Array) -> jax.Array:
        return lax.scan(step, jnp.zeros_like(terms[0]), (terms, decays), reverse=reverse)[1]

    def in_parallel(terms: jax.Array, decays: jax.Array) -> jax.Array:
        # Each round doubles how far back a total reaches (Hillis and Steele, 1986). XLA takes
        # many seconds to compile `lax.associative_scan`, and these rounds if it may fuse them.
        for reach in (2**power for power in range((len(terms) - 1).bit_length())):
            total, decay = (_shifted(x, -reach if reverse else reach) for x in (terms, decays))
            terms, decays = lax.optimization_barrier((terms + decays * total, decays * decay))
        return terms

    # An accelerator pays a kernel launch for each turn of a loop; a CPU pays for extra work.
    decays = decays.astype(terms.dtype)
    return lax.platform_dependent(terms, decays, cpu=in_turn, default=in_parallel)


def _shifted(x: jax.Array, by: int) -> jax.Array:
    """`x[t - by]`, and zero where that lies outside."""
    return lax.pad(x, jnp.zeros((), x.dtype), [(by, -by, 0)] + [(0, 0, 0)] * (x.ndim - 1))


def gae(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    gamma: float | jax.Array,
    gae_lambda: float | jax.Array,
) -> jax.Array:
    """Generalized advantage estimates (Schulman et al., 2016).

    `next_values` are those of the true successors: at a truncation, of the final observation.
    Only a termination stops the bootstrap, but either kind of ending stops the trace.
    """
    chex.assert_equal_shape([rewards, values, next_values, terminated, truncated])
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values
    decays = jnp.where(terminated | truncated, 0, gamma * gae_lambda)
    return accumulate(errors, decays, reverse=True)


def vtrace(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    ratios: jax.Array,
    gamma: float | jax.Array,
    trace_lambda: float | jax.Array = 1.0,
) -> tuple[jax.Array, jax.Array]:
    """V-trace's value targets and advantages (Espeholt et al., 2018), both thresholds at 1.

    `ratios` are the learner's action probabilities over the actor's. The rest is as in `gae`.
    """
    chex.assert_equal_shape([rewards, values, next_values, terminated, truncated, ratios])
    rho = jnp.minimum(ratios, 1)
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values
    onward = jnp.where(terminated | truncated, 0, gamma)
    corrections = accumulate(rho * errors, onward * trace_lambda * rho, reverse=True)
    later = jnp.concatenate([corrections[1:], jnp.zeros_like(corrections[:1])])
    return values + corrections, rho * (errors + onward * later)
