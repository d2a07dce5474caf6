"""Action values, or distributions of them: plain, dueling, noisy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxrl.config import DQNConfig
from jaxrl.networks.dense import Dense, add_bias, hidden_init
from jaxrl.networks.own import OwnQNetwork
from jaxrl.networks.recurrent import Core, apply_core, init_core
from jaxrl.networks.torsos import Branches, ResNet, Stack, features_of, init_module, make_torso
from jaxrl.spaces import Discrete, EnvSpec
from jaxrl.types import Carry, Inputs, Params


class QValues(NamedTuple):
    """What a Q network gives for a batch."""

    q: jax.Array  # (batch, actions); a masked action's is lower than any other
    out: jax.Array  # (batch, actions, atoms): the logits of each return, or `q` as one atom
    features: jax.Array | None = None  # what the head saw

    @classmethod
    def of(cls, out: "jax.Array | QValues", atoms: jax.Array | None) -> "QValues":
        """From values of shape (batch, actions), or with `atoms`, from logits over them."""
        if isinstance(out, QValues):
            return out
        if atoms is None:
            return cls(out.reshape(out.shape[:2]), out.reshape(*out.shape[:2], 1))
        return cls((jax.nn.softmax(out) * atoms[None, None]).sum(-1), out)


class NoisyDense(nn.Module):
    """A dense layer with factorized Gaussian noise on its weights (Fortunato et al., 2018)."""

    width: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, keys: jax.Array | None) -> jax.Array:
        """`keys` has one key per row or one for all; None gives the mean weights."""
        fan_in = x.shape[-1]
        mean = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        sigma = nn.initializers.constant(0.5 / fan_in**0.5)
        y = Dense(self.width, self.dtype, mean, name="mean")(x)
        kernel = self.param("kernel_sigma", sigma, (fan_in, self.width), jnp.float32)
        bias = self.param("bias_sigma", sigma, (self.width,), jnp.float32)
        if keys is None:
            return y
        noise = jax.vmap(lambda key: jax.random.normal(key, (fan_in + self.width,)))(keys)
        noise = (jnp.sign(noise) * jnp.sqrt(jnp.abs(noise))).astype(self.dtype)
        # Scaling inputs and outputs equals perturbing the weights, with no matrix for each row.
        spread = add_bias((x * noise[:, :fan_in]) @ kernel.astype(self.dtype), bias)
        return y + spread * noise[:, fan_in:]


class QHead(nn.Module):
    """From (batch, features) to (batch, actions, atoms). Each stream has `hidden` layers."""

    actions: int
    atoms: int = 1
    hidden: tuple[int, ...] = ()
    dueling: bool = False
    noisy: bool = False
    layer_norm: bool = False
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        def dense(
            x: jax.Array,
            width: int,
            dtype: DTypeLike,
            number: int,
            init: nn.initializers.Initializer,
        ) -> jax.Array:
            if not self.noisy:
                return Dense(width, dtype, init)(x)
            own = None if keys is None else jax.vmap(jax.random.fold_in, (0, None))(keys, number)
            return NoisyDense(width, dtype)(x.astype(dtype), own)

        # Each layer's noise has a number of its own. Stored runs count on at least two a stream.
        numbers = max(2, len(self.hidden) + 1)

        def stream(outputs: int, first: int) -> jax.Array:
            x = features
            for number, width in enumerate(self.hidden, first):
                x = dense(x, width, self.dtype, number, hidden_init)
                x = self.activation(nn.LayerNorm(dtype=self.dtype)(x) if self.layer_norm else x)
            small = nn.initializers.orthogonal(0.1)
            x = dense(x, outputs * self.atoms, jnp.float32, first + numbers - 1, small)
            return x.reshape(x.shape[0], outputs, self.atoms)

        q = stream(self.actions, 0)
        return stream(1, numbers) + q - q.mean(1, keepdims=True) if self.dueling else q


@dataclass(frozen=True)
class QNetwork:
    """Hidden layers and a Q head, from what `encode` gives to (batch, actions, atoms)."""

    torso: nn.Module
    head: QHead
    core: Core | None = None  # between the two

    def initial_carry(self, count: int) -> Carry:
        return None if self.core is None else jnp.zeros((count, self.core.carry_size), jnp.float32)

    def init(self, key: jax.Array, x: Inputs) -> Params:
        torso_key, head_key = jax.random.split(key)
        params = {"torso": init_module(self.torso, torso_key, x)}
        features = features_of(self.torso, params["torso"], x)
        if self.core is not None:
            params["core"], features = init_core(self.core, jax.random.fold_in(key, 2), features)
        return params | {"head": self.head.init(head_key, features)}

    def apply(
        self,
        params: Params,
        x: Inputs,
        keys: jax.Array | None = None,
        carry: Carry = None,
        ends: jax.Array | None = None,
    ) -> tuple[Any, jax.Array, Carry]:
        """The head's output, the features that it saw, and the next carry.

        `keys` are for noisy layers, and `carry` and `ends` are as for `apply_core`.
        """
        features = features_of(self.torso, params["torso"], x)
        if self.core is not None:
            features, carry = apply_core(self.core, params["core"], features, carry, ends)
        return self.head.apply(params["head"], features, keys), features, carry


def make_q_network(config: DQNConfig, spec: EnvSpec) -> QNetwork | OwnQNetwork:
    torso = make_torso(config, spec, layer_norm=config.layer_norm)
    assert isinstance(spec.action, Discrete)
    if config.own_heads:
        return OwnQNetwork(torso, spec.action.n, config.num_atoms)
    hidden: dict[str, Any] = {"hidden": config.head_layers or ()}
    if isinstance(torso, Stack | ResNet | Branches) and torso is not config.network:
        layers, hidden["dtype"] = torso.layers, torso.dtype
        if config.head_layers is None and layers and isinstance(layers[-1], int):
            hidden |= {"hidden": layers[-1:], "activation": torso.activation}
            layers = layers[:-1]
        torso = torso.clone(layers=layers)
    options = {name: getattr(config, name) for name in ("dueling", "noisy", "layer_norm")}
    return QNetwork(torso, QHead(spec.action.n, config.num_atoms, **options, **hidden))
