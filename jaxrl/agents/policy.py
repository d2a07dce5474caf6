"""A trained agent, for use outside training."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.config import Config
from jaxrl.errors import ConfigError


class Policy:
    """Takes batches of observations as the environment gives them, and gives actions as it takes
    them. Using it changes nothing in it."""

    def __init__(self, agent: Agent, learner: Any, device: Any) -> None:
        self.agent, self.device = agent, device
        copy = jax.tree.map(np.array, learner.for_acting())
        self.learner = jax.device_put(copy, device)
        self.recurrent = self.initial_carry(1) is not None
        self._step = jax.jit(self._choose)
        self._value = jax.jit(agent.value)

    @property
    def config(self) -> Config:
        return self.agent.config

    @property
    def params(self) -> Any:
        return self.learner.params

    def act(self, obs: Any, key: jax.Array | None = None) -> jax.Array:
        """The best actions, or with `key`, actions drawn from the policy."""
        self._need_carry(None, "use policy.step(obs, carry, reset)")
        return self._step(self.learner, self._batch(obs), None, None, key)[0]

    def value(self, obs: Any, carry: Any = None) -> jax.Array:
        """The expected discounted return, in training-reward units."""
        self._need_carry(carry, "pass the carry too")
        return self._value(self.learner, self._batch(obs), carry)

    def initial_carry(self, count: int) -> Any:
        """The memory of `count` environments at the start; None unless the policy is recurrent."""
        with jax.default_device(self.device):
            return self.agent.initial_carry(count)

    def step(self, obs: Any, carry: Any, reset: Any, key: jax.Array | None = None) -> Any:
        """Like `act`, and the next carry. `reset` marks each episode's first observation."""
        self._need_carry(carry, "start from policy.initial_carry(n)")
        return self._step(self.learner, self._batch(obs), carry, _array(reset, bool), key)

    def _choose(self, learner: Any, obs: jax.Array, carry: Any, reset: Any, key: Any) -> Any:
        if carry is not None:
            carry = jnp.where(reset[..., None], 0, carry)
        noise = None if key is None else self.agent.noise(key, len(obs))
        action, carry = self.agent.choose(learner, obs, carry, noise)
        return self.agent.spec.action.to_env(action), carry

    def _need_carry(self, carry: Any, advice: str) -> None:
        if self.recurrent and carry is None:
            raise ConfigError(f"this policy is recurrent: {advice}")

    def _batch(self, obs: Any) -> Any:
        spec = self.agent.spec.observation
        if spec.leaves and not hasattr(obs, "shape"):  # an array is packed already
            on_device = any(isinstance(x, jax.Array) for x in jax.tree.leaves(obs))
            obs = spec.pack(obs, jnp if on_device else np)
        obs, shape = _array(obs), spec.shape
        if jnp.ndim(obs) == 0 or obs.shape[1:] != shape:
            if spec.leaves:
                names = ", ".join(leaf.name for leaf in spec.leaves)
                raise ConfigError(f"the policy takes {names}, each with a leading batch axis")
            raise ConfigError(
                f"the policy takes a batch of observations of shape {shape}, got {obs.shape}; "
                "for a single one, pass obs[None]"
            )
        return obs


def _array(x: Any, dtype: Any = None) -> Any:
    """What is on the host stays there, so that it goes straight to the policy's device."""
    return x if isinstance(x, jax.Array) else np.asarray(x, dtype)
