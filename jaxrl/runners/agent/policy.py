"""A trained agent, for use outside training."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.config import Config
from jaxrl.errors import ConfigError
from jaxrl.runners.acting.rollout import where_rows
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.state import host_copy, params_of
from jaxrl.spaces import EnvSpec
from jaxrl.types import Carry, Device, HParams, LearnerState, Params, Tree


class Policy:
    """Takes batches of observations as the environment gives them, and gives actions as it takes
    them. Using it changes nothing in it."""

    def __init__(
        self, setup: Setup, learner: LearnerState, hparams: HParams, device: Device
    ) -> None:
        self.setup, self.hparams, self.device = setup, hparams, device
        self.learner = jax.device_put(host_copy(setup.agent.for_acting(learner)), device)
        self.recurrent = self.initial_carry(1) is not None
        self._step = jax.jit(self._choose)
        self._value = setup.agent.value and jax.jit(setup.agent.value)

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def spec(self) -> EnvSpec:
        return self.setup.spec

    @property
    def params(self) -> Params:
        return params_of(self.learner)

    def act(self, obs: Tree, key: jax.Array | None = None) -> jax.Array:
        """The best actions, or with `key`, actions drawn from the policy."""
        self._need_carry(None, "use policy.step(obs, carry, reset)")
        return self._step(self.learner, self._batch(obs), None, None, key)[0]

    def value(self, obs: Tree, carry: Carry = None) -> jax.Array:
        """The expected discounted return, in training-reward units."""
        if self._value is None:
            raise ConfigError(f"{self.config.agent}'s Agent has no value function")
        self._need_carry(carry, "pass the carry too")
        return self._value(self.learner, self._batch(obs, critic=True), carry)

    def initial_carry(self, count: int) -> Carry:
        """The memory of `count` environments at the start; None unless the policy is recurrent."""
        with jax.default_device(self.device):
            return self.setup.agent.initial_carry(count)

    def step(
        self, obs: Tree, carry: Carry, reset: Tree, key: jax.Array | None = None
    ) -> tuple[jax.Array, Carry]:
        """Like `act`, and the next carry. `reset` marks each episode's first observation."""
        self._need_carry(carry, "start from policy.initial_carry(n)")
        return self._step(self.learner, self._batch(obs), carry, _array(reset, bool), key)

    def _choose(
        self, learner: LearnerState, obs: jax.Array, carry: Carry, reset: Tree, key: Tree
    ) -> tuple[jax.Array, Carry]:
        agent = self.setup.agent
        carry = where_rows(reset, agent.initial_carry(1), carry)
        noise = None if key is None else agent.noise(key, len(obs))
        action, carry, _ = agent.act(learner, self.hparams, obs, carry, noise)
        return self.spec.action.to_env(action), carry

    def _need_carry(self, carry: Carry, advice: str) -> None:
        if self.recurrent and carry is None:
            raise ConfigError(f"this policy is recurrent: {advice}")

    def _batch(self, obs: Tree, critic: bool = False) -> Tree:
        spec = self.spec.observation
        if spec.leaves and not hasattr(obs, "shape"):  # an array is packed already
            on_device = any(isinstance(x, jax.Array) for x in jax.tree.leaves(obs))
            obs = spec.pack(obs, jnp if on_device else np, () if critic else self.spec.critic_only)
        obs, shape = _array(obs), spec.shape
        if jnp.ndim(obs) == 0 or obs.shape[1:] != shape:
            if spec.leaves:
                names = ", ".join(leaf.name for leaf in self.spec.seen_by(critic).leaves)
                raise ConfigError(f"the policy takes {names}, each with a leading batch axis")
            raise ConfigError(
                f"the policy takes a batch of observations of shape {shape}, got {obs.shape}; "
                "for a single one, pass obs[None]"
            )
        return obs


def _array(x: Tree, dtype: type | None = None) -> Tree:
    """What is on the host stays there, so that it goes straight to the policy's device."""
    return x if isinstance(x, jax.Array) else np.asarray(x, dtype)
