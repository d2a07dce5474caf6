"""From a rollout to a batch of samples, and from a batch to a gradient.

A `network` here maps `(params, obs)` to `(policy, value)`. A recurrent one maps `(params, obs,
carry, ends)` to `(policy, value, carry)`, where `obs` holds a sequence for each row of `carry`.
PQN's has its action values in place of the policy, and the best of them as the value.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.agents.gradients import Extension, Network, extended, forward, mean_gradient
from jaxrl.agents.normalize import summarize
from jaxrl.axis import ALONE, Axis
from jaxrl.loops import Loops
from jaxrl.losses import Samples, gae
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec
from jaxrl.types import Carry, HParams, Metrics, Params, Tree

__all__ = [
    "as_samples",
    "blank_samples",
    "flatten",
    "loss_gradient",
    "next_values",
    "predict",
    "recurrent_inputs",
    "unflatten",
]

Loss = Callable[[Tree, jax.Array, Samples, HParams], tuple[jax.Array, Metrics]]


def gae_samples(
    network: Network,
    params: Params,
    trajectory: Trajectory,
    hparams: HParams,
    axis: Axis = ALONE,
    *,
    normalize_advantages: bool = True,
    fragment_length: int | None = None,
) -> Samples:
    """A rollout as a batch for `ppo_update` or `a2c_update`, with GAE's advantages.

    It bootstraps from the final observation at a time limit, and marks reset steps as not valid.

    Args:
        network: Maps `(params, obs)` to `(policy, value)`.
        params: Those that the rollout was collected with.
        trajectory: Its `extras` are the network's `(policy, value)` at each step. What is None
            there is computed here.
        hparams: Has `gamma` and `gae_lambda`.
        axis: The replicas over which advantages are standardized.
        normalize_advantages: Whether they are.
        fragment_length: Also bootstrap after every so many steps.
    """
    t, (policy, values) = trajectory, trajectory.extras or (None, None)
    if policy is None or values is None:
        now = unflatten(t, predict(network, params, flatten(t, t.obs), *recurrent_inputs(t))[:2])
        policy, values = now[0] if policy is None else policy, now[1] if values is None else values
    cut = t.truncated
    if span := fragment_length:
        cut |= (jnp.arange(len(cut)) % span == span - 1)[:, None]
    reward, terminated = t.outcome(values)
    following, decay = next_values(network, params, t, values), hparams["gae_lambda"]
    advantage = gae(reward, values, following, terminated, cut, hparams["gamma"], decay)
    target = values + advantage
    if normalize_advantages:
        advantage = standardize(advantage, t.valid, axis)
    return as_samples(t, policy, values, advantage, target)


def predict(
    network: Network, params: Params, obs: Tree, carry: Carry = None, ends: jax.Array | None = None
) -> Tree:
    """Call a network, which gets `carry` and `ends` only if it is recurrent."""
    return forward(network, params, obs, *(() if carry is None else (carry, ends)))


def next_values(network: Network, params: Params, t: Trajectory, values: jax.Array) -> jax.Array:
    """The value of where each step led: at a truncation, of the final observation."""
    last = predict(network, params, t.last_obs, t.last_carry)[1]
    following = jnp.concatenate([values[1:], last[None]])
    if t.final_obs is None:
        return following

    def final_value(obs: Tree, carry: Carry, final: Tree) -> jax.Array:
        carry = None if carry is None else predict(network, params, obs, carry)[2]
        return predict(network, params, final, carry)[1]

    def all_at_once() -> jax.Array:
        value = unflatten(t, final_value(*flatten(t, inputs)))
        return jnp.where(t.truncated, value, following)

    def at_next_time(_: jax.Array, carry: Tree) -> Tree:
        found, waiting = carry
        time = waiting.argmax()
        cut, row = jax.tree.map(lambda x: jnp.asarray(x)[time], (t.truncated, inputs))
        value = jnp.where(cut, final_value(*row), found[time])
        return found.at[time].set(value), waiting.at[time].set(False)

    def where_truncated() -> jax.Array:
        times, loops = jnp.any(t.truncated, 1), Loops(accelerated=False)
        count = times.sum(dtype=jnp.int32)
        return loops.in_blocks(1, len(times), count, at_next_time, (following, times))[0]

    inputs = t.obs, t.carry, t.final_obs
    # Most steps need no such value. An accelerator, though, would wait for the host to skip them.
    return lax.platform_dependent(cpu=where_truncated, default=all_at_once)


def standardize(advantage: jax.Array, valid: jax.Array, axis: Axis) -> jax.Array:
    _, mean, var = summarize(jnp.where(valid, advantage, 0), valid, axis)
    return (advantage - mean) / (jnp.sqrt(jnp.maximum(var, 1e-36)) + 1e-8)


def as_samples(
    t: Trajectory, policy: Tree, values: jax.Array, advantage: jax.Array, target: jax.Array
) -> Samples:
    """A rollout as a flat batch. The other arguments have its shape, (time, environment)."""
    rows = flatten(t, (t.obs, t.action, policy, values, advantage, target, t.valid))
    return Samples._make((*rows, *recurrent_inputs(t), *flatten(t, (t.reward, t.next_obs))))


def blank_samples(spec: EnvSpec, policy: Tree = None) -> Samples:
    """One sample of zeros, to initialize a loss that has parameters."""
    obs, action, x = spec.blank_obs(), jnp.asarray(spec.blank_action()), jnp.zeros(1, jnp.float32)
    return Samples(obs, action, policy, x, x, x, x > 0, reward=x, next_obs=obs)


def recurrent_inputs(t: Trajectory) -> tuple[Carry, jax.Array | None]:
    """What a recurrent network needs to go through a flattened rollout again."""
    if t.carry is None:
        return None, None
    return jax.tree.map(lambda x: x[0], t.carry), flatten(t, t.ends)


def flatten(t: Trajectory, tree: Tree) -> Tree:
    """(time, environment, ...) -> (sample, ...). A recurrent rollout keeps its sequences whole."""
    if t.carry is not None:
        tree = jax.tree.map(lambda x: x.swapaxes(0, 1), tree)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)


def unflatten(t: Trajectory, tree: Tree) -> Tree:
    """The inverse of `flatten`."""
    if t.carry is None:
        return jax.tree.map(lambda x: x.reshape(*t.valid.shape, *x.shape[1:]), tree)
    return jax.tree.map(lambda x: x.reshape(-1, len(t.valid), *x.shape[1:]).swapaxes(0, 1), tree)


def loss_gradient(
    loss: Loss,
    network: Network,
    params: Params,
    batch: Samples,
    hparams: HParams,
    axis: Axis,
    extension: Extension | None,
    estimate: Callable[[Tree], Samples] | None = None,
) -> tuple[Params, Metrics]:
    """The gradient of `loss`, averaged over the valid samples of all replicas.

    `estimate` makes advantages and targets from the very prediction that is differentiated.
    """
    valid = jnp.ones(len(batch.action), bool) if batch.valid is None else batch.valid
    weights = axis.shares(valid) * axis.size

    def mean_loss(params: Params) -> tuple[jax.Array, Metrics]:
        now = predict(network, params, batch.obs, batch.carry, batch.ends)
        samples = batch if estimate is None else estimate(now)
        own = loss(now[0], now[1], samples, hparams)
        total, metrics = extended(extension, params, now, samples, *own)
        return (total * weights).sum(), _weighted_sums(metrics | {"loss": total}, weights)

    return mean_gradient(mean_loss, params, axis)


def _weighted_sums(per_sample: Metrics, weights: jax.Array) -> Metrics:
    """Each metric summed over its samples, all in one kernel."""
    sums = (jnp.stack(list(per_sample.values()), dtype=jnp.float32) * weights[None]).sum(-1)
    return dict(zip(per_sample, sums, strict=True))
