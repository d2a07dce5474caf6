"""Layers, hidden networks, heads and action distributions. The networks are Flax Linen modules."""

from jaxrl.networks.actor_critic import PolicyHead, ValueHead
from jaxrl.networks.conv import Conv2d
from jaxrl.networks.critics import Critics, SquashedHead
from jaxrl.networks.distributions import (
    Categorical,
    EpsilonGreedy,
    Gaussian,
    MultiCategorical,
    SquashedGaussian,
    masked,
    pick,
)
from jaxrl.networks.encoding import encode
from jaxrl.networks.own import OwnQNetwork
from jaxrl.networks.own_core import make_core
from jaxrl.networks.q_network import NoisyDense, QHead, QNetwork
from jaxrl.networks.recurrent import Core
from jaxrl.networks.torsos import (
    MLP,
    NatureCNN,
    ResNet,
    activation_named,
    features_of,
    init_module,
    make_encoder,
    make_torso,
)

__all__ = [
    "MLP",
    "Categorical",
    "Conv2d",
    "Core",
    "Critics",
    "EpsilonGreedy",
    "Gaussian",
    "MultiCategorical",
    "NatureCNN",
    "NoisyDense",
    "OwnQNetwork",
    "PolicyHead",
    "QHead",
    "QNetwork",
    "ResNet",
    "SquashedGaussian",
    "SquashedHead",
    "ValueHead",
    "activation_named",
    "encode",
    "features_of",
    "init_module",
    "make_core",
    "make_encoder",
    "make_torso",
    "masked",
    "pick",
]
