"""Action values, or distributions of them: plain, dueling, noisy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.config import DQNConfig
from jaxrl.errors import ConfigError
from jaxrl.networks.dense import Dense, add_bias, hidden_init
from jaxrl.networks.torsos import Branches, ResNet, Stack, features_of, init_module
from jaxrl.spaces import Discrete, EnvSpec


class NoisyDense(nn.Module):
    """A dense layer with factorized Gaussian noise on its weights (Fortunato et al., 2018)."""

    width: int
    dtype: Any = jnp.float32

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
    """(batch, actions, atoms). Each stream has the `hidden` layers for itself."""

    actions: int
    atoms: int = 1
    hidden: tuple[int, ...] = ()
    dueling: bool = False
    noisy: bool = False
    layer_norm: bool = False
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, features: jax.Array, keys: jax.Array | None = None) -> jax.Array:
        def dense(x: jax.Array, width: int, dtype: Any, number: int, init: Any) -> jax.Array:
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
    torso: nn.Module
    head: QHead

    def init(self, key: jax.Array, x: Any) -> dict[str, Any]:
        torso_key, head_key = jax.random.split(key)
        torso = init_module(self.torso, torso_key, x)
        return {"torso": torso, "head": self.head.init(head_key, features_of(self.torso, torso, x))}

    def apply(self, params: dict[str, Any], x: Any, keys: jax.Array | None = None) -> Any:
        """The head's output, and the features that it saw."""
        features = features_of(self.torso, params["torso"], x)
        return self.head.apply(params["head"], features, keys), features


def make_q_network(config: DQNConfig, torso: nn.Module, spec: EnvSpec) -> QNetwork:
    if not isinstance(spec.action, Discrete):
        kind = type(spec.action).__name__
        raise ConfigError(f"dqn needs Discrete actions, but these are a {kind}; use ppo or a2c")
    hidden: dict[str, Any] = {"hidden": config.head_layers or ()}
    if isinstance(torso, Stack | ResNet | Branches):
        layers, hidden["dtype"] = torso.layers, torso.dtype
        if config.head_layers is None and layers and isinstance(layers[-1], int):
            hidden |= {"hidden": layers[-1:], "activation": torso.activation}
            layers = layers[:-1]
        torso = torso.clone(layers=layers, layer_norm=config.layer_norm)
    options = {name: getattr(config, name) for name in ("dueling", "noisy", "layer_norm")}
    return QNetwork(torso, QHead(spec.action.n, config.num_atoms, **options, **hidden))
