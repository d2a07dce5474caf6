"""Hidden layers: from a batch of encoded observations to a batch of feature vectors."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxrl.config import Config
from jaxrl.config.types import ConvLayer
from jaxrl.errors import ConfigError
from jaxrl.networks.conv import Conv2d, max_pool, output_size
from jaxrl.networks.dense import Dense
from jaxrl.spaces import EnvSpec, Observation
from jaxrl.types import Inputs, Params

Layers = tuple[int | ConvLayer, ...]
Activation = Callable[[jax.Array], jax.Array]
Options = dict[str, Any]  # a module's activation, dtype and platform


def _square(channels: int, kernel: int, stride: int = 1, same: bool = False) -> ConvLayer:
    return ConvLayer(channels, (kernel, kernel), (stride, stride), "same" if same else (0, 0))


STACKS: dict[str, Layers] = {
    "mlp": (64, 64),
    "minatar": (_square(16, 3), 128),
    "nature": (_square(32, 8, 4), _square(64, 4, 2), _square(64, 3), 512),
    "rllib84": (_square(16, 8, 4, same=True), _square(32, 4, 2, same=True), _square(256, 11)),
    "rllib42": (_square(16, 4, 2, same=True), _square(32, 4, 2, same=True), _square(256, 11)),
}


def init_module(module: nn.Module, key: jax.Array, x: Inputs, *more: jax.Array) -> Params:
    """`module.init`, but a module with state beside its parameters is an error."""
    variables = module.init(key, x, *more)
    for collection in variables.keys() - {"params"}:
        raise ConfigError(
            f"{type(module).__name__} keeps {collection!r} beside its parameters, which jaxrl "
            "would not update; for BatchNorm, use LayerNorm or GroupNorm"
        )
    return variables


def features_of(torso: nn.Module, params: Params, x: Inputs) -> jax.Array:
    """The output of `torso` as float32 of shape (batch, width)."""
    features: Any = torso.apply(params, x)
    count = jax.tree.leaves(x)[0].shape[0]
    if getattr(features, "shape", ())[:1] != (count,):
        raise ConfigError(f"{type(torso).__name__} should return one array, a row per observation")
    return features.reshape(count, -1).astype(jnp.float32)


def _linear(x: jax.Array) -> jax.Array:
    return x


def activation_named(name: str) -> Activation:
    """The function that the setting `activation` names."""
    return _linear if name == "linear" else getattr(nn, name)


def _images(x: jax.Array) -> jax.Array:
    """(batch, height, width, channels). Stacked frames join the channels."""
    if x.ndim == 5:
        return jnp.moveaxis(x, 1, 3).reshape(x.shape[0], *x.shape[2:4], -1)
    return x[..., None] if x.ndim == 3 else x


class Stack(nn.Module):
    """Conv layers, then dense layers, with the activation after each."""

    layers: Layers
    activation: Activation = nn.relu
    dtype: DTypeLike = jnp.float32
    platform: str | None = None
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(self.dtype)
        for index, layer in enumerate(self.layers):
            if isinstance(layer, ConvLayer):
                x = Conv2d(*layer, self.platform, index == 0, name=f"Conv_{index}")(_images(x))
            else:
                x = Dense(layer, self.dtype)(x.reshape(x.shape[0], -1))
            x = self.activation(nn.LayerNorm(dtype=self.dtype)(x) if self.layer_norm else x)
        return x.reshape(x.shape[0], -1)


class MLP(Stack):
    """Dense layers of the widths in `layers`, with the activation after each.

    It flattens each row of a batch, and gives (batch, the last width).
    """

    layers: Layers = STACKS["mlp"]
    activation: Activation = nn.tanh


class NatureCNN(Stack):
    """The network of Mnih et al., 2015: from (batch, height, width, channels) to (batch, 512)."""

    layers: Layers = STACKS["nature"]


class ResNet(nn.Module):
    """IMPALA's deep network (Espeholt et al., 2018, figure 3)."""

    layers: Layers = (256,)  # the dense ones, after the residual blocks
    activation: Activation = nn.relu
    dtype: DTypeLike = jnp.float32
    platform: str | None = None
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        names = (f"Conv_{index}" for index in itertools.count())

        def conv(x: jax.Array, channels: int) -> jax.Array:
            return Conv2d(channels, 3, 1, "same", self.platform, name=next(names))(x)

        x = _images(x.astype(self.dtype))
        for channels in (16, 32, 32):
            x = max_pool(conv(x, channels), self.platform)
            for _ in range(2):
                x += conv(self.activation(conv(self.activation(x), channels)), channels)
        dense = Stack(self.layers, self.activation, self.dtype, layer_norm=self.layer_norm)
        return dense(self.activation(x))


class Branches(nn.Module):
    """For a Dict: each image has an encoder, whose features join the other leaves."""

    layers: Layers  # the dense ones, after the join
    activation: Activation = nn.relu
    dtype: DTypeLike = jnp.float32
    encoders: tuple[nn.Module, ...] = ()  # in the order of the leaves' names
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: dict[str, jax.Array]) -> jax.Array:
        parts = [encoder(x[name]) for name, encoder in zip(sorted(x), self.encoders, strict=True)]
        dense = Stack(self.layers, self.activation, self.dtype, layer_norm=self.layer_norm)
        return dense(jnp.concatenate(parts, -1))


def _convs(layers: Layers) -> tuple[ConvLayer, ...]:
    return tuple(layer for layer in layers if isinstance(layer, ConvLayer))


def _check_fit(layers: Layers, spec: Observation, what: str) -> None:
    if not (convs := _convs(layers)):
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


def _for_array(
    network: Any, spec: Observation, options: Options, what: str = "observations"
) -> tuple[Callable[..., nn.Module], Layers]:
    """A constructor that still takes the layers, and those layers."""
    if network == "impala":
        _check_fit((_square(16, 3, same=True),), spec, what)
        return functools.partial(ResNet, **options), (256,)
    layers = STACKS.get(network, network)
    _check_fit(layers, spec, what)
    kind = {"mlp": MLP, "nature": NatureCNN}.get(network, Stack)
    return functools.partial(kind, **options), layers


def _for_leaves(
    network: Any, spec: Observation, options: Options
) -> tuple[Callable[..., nn.Module], Layers]:
    layers = {"per_leaf": (128,), "impala": (256,)}.get(network) or STACKS.get(network, network)
    convs = _convs(layers)
    own: dict[str, Any] = {"pixels": "nature", "grid": "minatar"}
    if network != "per_leaf":
        own = dict.fromkeys(own, "impala" if network == "impala" else convs)
    if (convs or network == "impala") and not any(leaf.spec.layout in own for leaf in spec.leaves):
        raise ConfigError("a conv network needs an image among the observations; use network='mlp'")
    parts = (
        _for_array(own.get(leaf.spec.layout, ()), leaf.spec, options, f"observations {leaf.name!r}")
        for leaf in sorted(spec.leaves, key=lambda leaf: leaf.name)
    )
    encoders = tuple(build(own_layers) for build, own_layers in parts)
    shared = {name: options[name] for name in ("activation", "dtype")}
    return functools.partial(Branches, encoders=encoders, **shared), layers[len(convs) :]


def _make(config: Config, env: EnvSpec, layer_norm: bool, dense: bool, critic: bool) -> nn.Module:
    """A module is made in one go, since a clone would not belong to the module that calls this."""
    spec = env.seen_by(critic)
    if config.activation is None:
        if config.precision != "float32":
            raise ConfigError("precision has no effect on your own Flax module; set its dtype")
        return config.network
    if config.network == "per_leaf" and not spec.leaves:
        raise ConfigError("network='per_leaf' needs Dict or Tuple observations")
    activation, dtype = activation_named(config.activation), jnp.dtype(config.precision)
    options: Options = {"activation": activation, "dtype": dtype, "platform": config.platform}
    build, layers = (_for_leaves if spec.leaves else _for_array)(config.network, spec, options)
    return build(layers if dense else _convs(layers), layer_norm=layer_norm)


def make_torso(
    config: Config, env: EnvSpec, *, layer_norm: bool = False, critic: bool = False
) -> nn.Module:
    """The hidden layers that a resolved config's `network`, `activation` and `precision` ask for.

    The module maps what `encode` gives to features of shape (batch, width). `layer_norm`
    normalizes each layer before its activation, and `critic` is as for `encode`. A user's own
    module is returned as it is.
    """
    return _make(config, env, layer_norm, dense=True, critic=critic)


def make_encoder(
    config: Config, env: EnvSpec, *, layer_norm: bool = False, critic: bool = False
) -> nn.Module:
    """`make_torso` without its last dense layers. A user's own module stays whole."""
    return _make(config, env, layer_norm, dense=False, critic=critic)
