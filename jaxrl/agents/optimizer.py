"""The gradient step that all agents share."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from jaxrl.agents.base import Hyper
from jaxrl.axis import Axis
from jaxrl.errors import ConfigError

# Below this many parameters, launching a kernel per array costs more than joining the arrays.
_FLATTEN_BELOW = 200_000


def make_optimizer(chosen: Any, hyper: Hyper, params: Any) -> optax.GradientTransformation:
    """Its state does not depend on `hyper`, so it can be built anew for every step."""
    eps, limit = hyper["optimizer_eps"], hyper["max_grad_norm"]
    clip = optax.identity() if limit is None else optax.clip_by_global_norm(limit)
    if not isinstance(chosen, str):
        own = chosen if hasattr(chosen, "update") else chosen(hyper["lr"])
        if not hasattr(own, "init"):
            raise ConfigError(
                f"optimizer should make an optax optimizer, but made a {type(own).__name__}"
            )
        return optax.chain(clip, own)
    optimizer = optax.chain(
        clip,
        optax.scale_by_adam(eps=eps)
        if chosen == "adam"
        else optax.scale_by_rms(decay=0.99, eps=eps, eps_in_sqrt=False),
        optax.scale(-hyper["lr"]),
    )
    small = sum(leaf.size for leaf in jax.tree.leaves(params)) < _FLATTEN_BELOW
    return optax.flatten(optimizer) if small else optimizer


def gradient(loss: Callable[[Any], tuple[jax.Array, Any]], params: Any, axis: Axis) -> Any:
    """The gradient of the replicas' mean loss, and this replica's auxiliary output."""
    grads, aux = jax.grad(loss, has_aux=True)(params)
    return axis.mean(grads), aux


def descend(chosen: Any, hyper: Hyper, learner: Any, grads: Any) -> Any:
    """Apply a gradient to a learner's `params` and `opt_state`."""
    optimizer = make_optimizer(chosen, hyper, learner.params)
    updates, opt_state = optimizer.update(grads, learner.opt_state, learner.params)
    params = optax.apply_updates(learner.params, updates)
    return learner._replace(params=params, opt_state=opt_state)
