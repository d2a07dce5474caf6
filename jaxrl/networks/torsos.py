"""Hidden layers: from a batch of encoded observations to a batch of feature vectors."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.config import Config
from jaxrl.config.types import ConvLayer
from jaxrl.errors import ConfigError
from jaxrl.networks.conv import Conv, max_pool, output_size
from jaxrl.networks.dense import Dense
from jaxrl.spaces import Observation

Layers = tuple[int | ConvLayer, ...]


def _square(channels: int, kernel: int, stride: int = 1, same: bool = False) -> ConvLayer:
    return ConvLayer(channels, (kernel, kernel), (stride, stride), "same" if same else (0, 0))


STACKS: dict[str, Layers] = {
    "mlp": (64, 64),
    "minatar": (_square(16, 3), 128),
    "nature": (_square(32, 8, 4), _square(64, 4, 2), _square(64, 3), 512),
    "rllib84": (_square(16, 8, 4, same=True), _square(32, 4, 2, same=True), _square(256, 11)),
    "rllib42": (_square(16, 4, 2, same=True), _square(32, 4, 2, same=True), _square(256, 11)),
}


def init_module(module: nn.Module, key: jax.Array, x: Any) -> Any:
    variables = module.init(key, x)
    for collection in variables.keys() - {"params"}:
        raise ConfigError(
            f"{type(module).__name__} keeps {collection!r} beside its parameters, which jaxrl "
            "would not update; for BatchNorm, use LayerNorm or GroupNorm"
        )
    return variables


def features_of(torso: nn.Module, params: Any, x: Any) -> jax.Array:
    features: Any = torso.apply(params, x)
    count = jax.tree.leaves(x)[0].shape[0]
    if getattr(features, "shape", ())[:1] != (count,):
        raise ConfigError(f"{type(torso).__name__} should return one array, a row per observation")
    return features.reshape(count, -1).astype(jnp.float32)


def _linear(x: jax.Array) -> jax.Array:
    return x


def _images(x: jax.Array) -> jax.Array:
    """(batch, height, width, channels). Stacked frames join the channels."""
    if x.ndim == 5:
        return jnp.moveaxis(x, 1, 3).reshape(x.shape[0], *x.shape[2:4], -1)
    return x[..., None] if x.ndim == 3 else x


class Stack(nn.Module):
    """Conv layers, then dense layers, with the activation after each."""

    layers: Layers
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    dtype: Any = jnp.float32
    platform: str = "cpu"
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(self.dtype)
        for index, layer in enumerate(self.layers):
            if isinstance(layer, ConvLayer):
                x = Conv(layer, self.platform, first=index == 0)(_images(x))
            else:
                x = Dense(layer, self.dtype)(x.reshape(x.shape[0], -1))
            x = self.activation(nn.LayerNorm(dtype=self.dtype)(x) if self.layer_norm else x)
        return x.reshape(x.shape[0], -1)


class ResNet(nn.Module):
    """IMPALA's deep network (Espeholt et al., 2018, figure 3)."""

    layers: Layers = (256,)  # the dense ones, after the residual blocks
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    dtype: Any = jnp.float32
    platform: str = "cpu"
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = _images(x.astype(self.dtype))
        for channels in (16, 32, 32):
            layer = _square(channels, 3, same=True)
            x = max_pool(Conv(layer, self.platform)(x), self.platform)
            for _ in range(2):
                inner = Conv(layer, self.platform)(self.activation(x))
                x += Conv(layer, self.platform)(self.activation(inner))
        dense = Stack(self.layers, self.activation, self.dtype, layer_norm=self.layer_norm)
        return dense(self.activation(x))


class Branches(nn.Module):
    """For a Dict: each image has an encoder, whose features join the other leaves."""

    layers: Layers  # the dense ones, after the join
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    dtype: Any = jnp.float32
    encoders: tuple[nn.Module, ...] = ()  # in the order of the leaves' names
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: dict[str, jax.Array]) -> jax.Array:
        parts = [encoder(x[name]) for name, encoder in zip(sorted(x), self.encoders, strict=True)]
        dense = Stack(self.layers, self.activation, self.dtype, layer_norm=self.layer_norm)
        return dense(jnp.concatenate(parts, -1))


def _check_fit(layers: Layers, spec: Observation, what: str) -> None:
    convs = [layer for layer in layers if isinstance(layer, ConvLayer)]
    if not convs:
        return
    size = spec.image_shape[:2]
    for number, layer in enumerate(convs, 1):
        if min(output_size(layer, size)) < 1:
            raise ConfigError(
                f"conv layer {number} has a {layer.kernel[0]}x{layer.kernel[1]} kernel, but "
                f"{what} of shape {spec.shape} reach it as {size[0]}x{size[1]}; use a "
                f"kernel of at most {min(size)}, or padding 'same'"
            )
        size = output_size(layer, size)


def _for_array(network: Any, spec: Observation, options: Any, what: str = "observations") -> Any:
    if network == "impala":
        _check_fit((_square(16, 3, same=True),), spec, what)
        return ResNet((256,), *options)
    layers = STACKS.get(network, network)
    _check_fit(layers, spec, what)
    return Stack(layers, *options)


def _for_leaves(network: Any, spec: Observation, options: Any) -> Branches:
    layers = {"per_leaf": (128,), "impala": (256,)}.get(network) or STACKS.get(network, network)
    convs = tuple(layer for layer in layers if isinstance(layer, ConvLayer))
    own: dict[str, Any] = {"pixels": "nature", "grid": "minatar"}
    if network != "per_leaf":
        own = dict.fromkeys(own, "impala" if network == "impala" else convs)
    if (convs or network == "impala") and not any(leaf.spec.layout in own for leaf in spec.leaves):
        raise ConfigError("a conv network needs an image among the observations; use network='mlp'")
    encoders = tuple(
        _for_array(own.get(leaf.spec.layout, ()), leaf.spec, options, f"observations {leaf.name!r}")
        for leaf in sorted(spec.leaves, key=lambda leaf: leaf.name)
    )
    return Branches(layers[len(convs) :], options[0], options[1], encoders)


def make_torso(config: Config, spec: Observation, platform: str) -> nn.Module:
    """The module that `config.network` stands for."""
    if config.activation is None:
        if config.precision != "float32":
            raise ConfigError("precision has no effect on your own Flax module; set its dtype")
        return config.network
    activation = _linear if config.activation == "linear" else getattr(nn, config.activation)
    options = (activation, jnp.dtype(config.precision), platform)
    if config.network == "per_leaf" and not spec.leaves:
        raise ConfigError("network='per_leaf' needs Dict or Tuple observations")
    return (_for_leaves if spec.leaves else _for_array)(config.network, spec, options)
