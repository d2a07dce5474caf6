"""A user's recurrent cell, and a user's network that has its own heads."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.config.rollouts import RolloutConfig
from jaxrl.errors import ConfigError
from jaxrl.networks.actor_critic import Prediction
from jaxrl.networks.distributions import Distribution, Gaussian, from_scores
from jaxrl.networks.encoding import encode
from jaxrl.networks.recurrent import Core
from jaxrl.networks.torsos import features_of, init_module
from jaxrl.spaces import Action, Box, Discrete, EnvSpec
from jaxrl.types import Carry, Inputs, Params, Tree


def make_core(config: RolloutConfig, spec: EnvSpec, torso: nn.Module) -> Core | None:
    """What the setting `recurrent` asks for, to follow `torso`."""
    if config.recurrent is None:
        return None
    if isinstance(config.recurrent, str):
        return Core(config.recurrent, config.recurrent_size)

    def features() -> jax.Array:
        x = encode(spec, spec.blank_obs())
        return features_of(torso, init_module(torso, jax.random.key(0), x), x)

    width = jax.eval_shape(features).shape[1]
    first = jax.eval_shape(lambda: _first_carry(config.recurrent, width))
    return OwnCore("own", sum(x.size for x in jax.tree.leaves(first)), config.recurrent, width)


def _first_carry(cell: Any, width: int) -> Tree:
    """Of one environment. The two kinds of Flax module take their arguments in other orders."""
    given: Tree = jax.random.key(0), (1, width)
    if make := vars(cell).get("nnx_class"):
        from flax import nnx

        cell, given = make(rngs=nnx.Rngs(0)), ((1, width), nnx.Rngs(0))
    if not hasattr(cell, "initialize_carry"):
        raise ConfigError(
            f"recurrent needs a cell with `initialize_carry`, which {type(cell).__name__} lacks"
        )
    return cell.initialize_carry(*given)


class OwnCore(Core):
    """A Flax RNN cell, whose whole carry has `size` numbers.

    The flat carry is the cell's minus its first one, so that it too starts at zero.
    """

    cell: Any = None
    width: int = 0  # of its input

    @nn.compact
    def __call__(
        self, x: jax.Array, carry: jax.Array, ends: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        first, structure = jax.tree.flatten(_first_carry(self.cell, self.width))
        starts = [sum(leaf.size for leaf in first[:i]) for i in range(1, len(first))]

        def step(cell: Any, flat: jax.Array, now: Tree) -> tuple[jax.Array, jax.Array]:
            parts = zip(first, jnp.split(flat, starts, -1), strict=True)
            leaves = [a + b.reshape(-1, *a.shape[1:]).astype(a.dtype) for a, b in parts]
            new, output = cell(jax.tree.unflatten(structure, leaves), now[0])
            parts = zip(first, jax.tree.leaves(new), strict=True)
            rows = [(b - a).reshape(flat.shape[0], -1) for a, b in parts]
            flat = jnp.concatenate(rows, -1, dtype=jnp.float32)
            return jnp.where(now[1][:, None], 0, flat), output.astype(jnp.float32)

        options: Any = {"variable_broadcast": True, "split_rngs": {"params": False}}
        carry, outputs = nn.scan(step, in_axes=1, out_axes=1, **options)(
            self.cell, carry, (x, ends)
        )
        return outputs, carry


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
