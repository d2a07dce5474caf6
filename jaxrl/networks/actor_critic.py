"""A policy head and a value head, on one torso or on two copies of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.networks.distributions import Distribution, Gaussian, from_scores
from jaxrl.networks.recurrent import Core, apply_core, init_core
from jaxrl.networks.torsos import features_of, init_module
from jaxrl.spaces import Action, Discrete, MultiDiscrete
from jaxrl.types import Inputs, Params


class Prediction(NamedTuple):
    """Parts that are not used cost nothing."""

    policy: Distribution
    value: jax.Array
    carry: jax.Array | None  # after these observations
    features: jax.Array | None  # what the policy head saw


class PolicyHead(nn.Module):
    """From (batch, features) to the distribution that suits an action space.

    `allowed` is the action mask, from `EnvSpec.allowed`.
    """

    space: Action
    state_dependent_std: bool = False

    @nn.compact
    def __call__(self, features: jax.Array, allowed: jax.Array | None = None) -> Distribution:
        def dense(width: int, start: Any = 0) -> jax.Array:
            kernel, bias = nn.initializers.orthogonal(0.01), nn.initializers.constant(start)
            return nn.Dense(width, kernel_init=kernel, bias_init=bias)(features)

        if isinstance(self.space, Discrete):
            return from_scores(self.space, dense(self.space.n), allowed)
        if isinstance(self.space, MultiDiscrete):
            return from_scores(self.space, dense(sum(self.space.counts)), allowed)
        mean = dense(self.space.size, self.space.centre)
        if self.state_dependent_std:
            return Gaussian(mean, jnp.clip(dense(self.space.size), -20, 20))
        log_std = self.param("log_std", nn.initializers.zeros, (self.space.size,), jnp.float32)
        return Gaussian(mean, jnp.broadcast_to(log_std, mean.shape))


class ValueHead(nn.Module):
    """From (batch, features) to (batch,)."""

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        return nn.Dense(1, kernel_init=nn.initializers.orthogonal())(features)[:, 0]


@dataclass(frozen=True)
class ActorCriticNetwork:
    torso: nn.Module
    head: PolicyHead
    shared: bool
    core: Core | None = None  # follows each torso
    value_torso: nn.Module | None = None  # if it differs, as it does to take `critic_only`
    critic_only: tuple[str, ...] = ()  # the inputs that the policy's torso does not get

    @property
    def _branches(self) -> tuple[str, ...]:
        return ("",) if self.shared else ("", "value_")

    def _torso_and_input(self, branch: str, x: Inputs) -> tuple[nn.Module, Inputs]:
        if branch:
            return self.value_torso or self.torso, x
        if isinstance(x, dict):
            x = {name: leaf for name, leaf in x.items() if name not in self.critic_only}
        return self.torso, x

    def initial_carry(self, count: int) -> jax.Array | None:
        """The carries of all branches side by side, or None without a core."""
        if self.core is None:
            return None
        return jnp.zeros((count, len(self._branches) * self.core.carry_size), jnp.float32)

    def init(self, key: jax.Array, x: Inputs) -> Params:
        keys, params = jax.random.split(key, 6), {}
        for index, branch in enumerate(self._branches):
            torso, own = self._torso_and_input(branch, x)
            params[f"{branch}torso"] = init_module(torso, keys[index], own)
            features = features_of(torso, params[f"{branch}torso"], own)
            if self.core is not None:
                params[f"{branch}core"], features = init_core(self.core, keys[4 + index], features)
            if not branch:
                params["policy"] = self.head.init(keys[2], features)
        params["value"] = ValueHead().init(keys[3], features)
        return params

    def apply(
        self,
        params: Params,
        x: Inputs,
        carry: jax.Array | None = None,
        ends: jax.Array | None = None,
        allowed: jax.Array | None = None,
    ) -> Prediction:
        """With a core, `x` holds one sequence after another, one for each row of `carry`, and
        `ends` marks the last observation of each episode.
        """
        outputs, carries = [], []
        for index, branch in enumerate(self._branches):
            torso, given = self._torso_and_input(branch, x)
            features = features_of(torso, params[f"{branch}torso"], given)
            if self.core is not None and carry is not None:
                own = jnp.split(carry, len(self._branches), -1)[index]
                features, own = apply_core(self.core, params[f"{branch}core"], features, own, ends)
                carries.append(own)
            outputs.append(features)
        value: Any = ValueHead().apply(params["value"], outputs[-1])
        policy: Any = self.head.apply(params["policy"], outputs[0], allowed)
        carry = jnp.concatenate(carries, -1) if carries else None
        return Prediction(policy, value, carry, outputs[0])
