"""A user's loss, which adds to the agent's or takes its place."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl.agents.base import Hyper, Metrics
from jaxrl.errors import ConfigError
from jaxrl.networks.torsos import init_module

PARAMS = "loss"  # where its parameters lie among the network's
_TAKEN = frozenset(
    """
    step elapsed steps_per_second episodes episode_return episode_length eval_return finite faults
    eval_cut known learning
    loss lr policy_loss value_loss entropy kl kl_coef clip_fraction q epsilon
    staleness max_staleness dropped learner_busy
    """.split()  # noqa: SIM905 (a word list)
)


class LossInputs(NamedTuple):
    """What your loss gets for a batch; arrays have a row per sample.

    It returns the loss and a dict of metrics, each per sample or as one number.
    """

    loss: jax.Array  # the agent's own
    features: jax.Array  # what the policy head or the Q head saw
    obs: Any  # as the network saw it
    action: jax.Array
    reward: jax.Array  # as learned from; for DQN, over the n-step window
    next_obs: Any  # where that led
    hyper: Hyper  # numeric settings and `loss_coefs`, at the current step
    batch: Any  # the agent's `Samples` or replay's `Batch`
    policy: Any = None  # of actor-critics: the action distribution,
    value: jax.Array | None = None  # and the value
    q: jax.Array | None = None  # of DQN: (samples, actions)


def with_params(loss: Any, params: dict[str, Any], key: jax.Array, inputs: LossInputs) -> Any:
    """`params`, and those of `loss` if it is a Flax module."""
    if not hasattr(loss, "init"):
        return params
    # Folded, so that the network starts as it would without this loss.
    return params | {PARAMS: init_module(loss, jax.random.fold_in(key, 0x1055), inputs)}


def apply(loss: Any, params: dict[str, Any], inputs: LossInputs) -> tuple[jax.Array, Metrics]:
    result = loss.apply(params[PARAMS], inputs) if PARAMS in params else loss(inputs)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise ConfigError("your loss should return (loss, {name: metric})")
    for name in _TAKEN & result[1].keys():
        raise ConfigError(f"your loss has a metric {name!r}, a name that jaxrl logs itself")

    def per_sample(name: str, x: Any) -> jax.Array:
        if jnp.shape(x) not in ((), inputs.loss.shape):
            raise ConfigError(
                f"your {name} should have one value per sample, {inputs.loss.shape}, or one in "
                f"all, but has shape {jnp.shape(x)}"
            )
        return jnp.broadcast_to(jnp.asarray(x, jnp.float32), inputs.loss.shape)

    metrics = {name: per_sample(f"metric {name!r}", x) for name, x in result[1].items()}
    return per_sample("loss", result[0]), metrics
