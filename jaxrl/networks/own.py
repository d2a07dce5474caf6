"""A user's network that has its own heads."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.errors import ConfigError
from jaxrl.networks.actor_critic import Prediction
from jaxrl.networks.distributions import Distribution, Gaussian, from_scores
from jaxrl.networks.torsos import init_module
from jaxrl.spaces import Action, Box, Discrete
from jaxrl.types import Carry, Inputs, Params, Tree


@dataclass(frozen=True)
class OwnActorCritic:
    """A module that gives `(policy, value)`, with the methods of `ActorCriticNetwork`."""

    module: nn.Module
    space: Action
    shared = True  # acting gives the value too

    def initial_carry(self, count: int) -> None:
        return None

    def init(self, key: jax.Array, x: Inputs) -> Params:
        return _init(self, key, x)

    def apply(
        self,
        params: Params,
        x: Inputs,
        carry: Carry = None,
        ends: jax.Array | None = None,
        allowed: jax.Array | None = None,
    ) -> Prediction:
        result: Any = self.module.apply(params["network"], x)
        if type(result) not in (tuple, list) or len(result) != 2:
            raise ConfigError(f"with own_heads, {_name(self.module)} should return (policy, value)")
        count, (policy, value) = jax.tree.leaves(x)[0].shape[0], result
        value = _output(self.module, "values", value, (count,))
        return Prediction(self._distribution(policy, count, allowed), value, None, None)

    def _distribution(self, policy: Tree, count: int, allowed: jax.Array | None) -> Distribution:
        space = self.space
        if not isinstance(space, Box):
            options = space.n if isinstance(space, Discrete) else sum(space.counts)
            scores = _output(self.module, "logits", policy, (count, options))
            return from_scores(space, scores, allowed)
        if not isinstance(policy, tuple | list) or len(policy) != 2:
            raise ConfigError(f"for Box actions, {_name(self.module)}'s policy is (mean, log_std)")
        mean = _output(self.module, "means", policy[0], (count, space.size))
        return Gaussian(mean, jnp.broadcast_to(jnp.asarray(policy[1], jnp.float32), mean.shape))


@dataclass(frozen=True)
class OwnQNetwork:
    """A module that gives action values or their atoms' logits, with the methods of `QNetwork`."""

    module: nn.Module
    actions: int
    atoms: int = 1

    def initial_carry(self, count: int) -> None:
        return None

    def init(self, key: jax.Array, x: Inputs) -> Params:
        return _init(self, key, x)

    def apply(self, params: Params, x: Inputs, *unused: Tree) -> tuple[jax.Array, Tree, None]:
        shape = jax.tree.leaves(x)[0].shape[0], self.actions, self.atoms
        out = self.module.apply(params["network"], x)
        return _output(self.module, "action values", out, shape), None, None


def _init(network: OwnActorCritic | OwnQNetwork, key: jax.Array, x: Inputs) -> Params:
    params = {"network": init_module(network.module, key, x)}
    network.apply(params, x)  # so that a wrong output shows before training
    return params


def _output(module: nn.Module, what: str, x: Tree, shape: tuple[int, ...]) -> jax.Array:
    """`x` as float32 of `shape`. It may have a last axis of size 1 more or less."""
    found = getattr(x, "shape", None)
    if found not in (shape, (*shape, 1)) and (*(found or ()), 1) != shape:
        given = f"shape {found}" if found is not None else f"a {type(x).__name__}"
        raise ConfigError(
            f"with own_heads, {_name(module)} should give {what} of shape {shape}, got {given}"
        )
    return x.reshape(shape).astype(jnp.float32)


def _name(module: nn.Module) -> str:
    return getattr(vars(module).get("nnx_class", type(module)), "__name__", "your network")
