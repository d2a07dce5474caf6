"""Settings that the built-in agents have beyond `Config`'s."""

from dataclasses import dataclass
from typing import Self

from jaxrl.config import types as t
from jaxrl.config.base import Config
from jaxrl.config.fields import setting
from jaxrl.errors import ConfigError

_OF_OUR_HEADS = ("recurrent", "new_heads", "state_dependent_std", "dueling", "noisy", "head_layers")


@dataclass(frozen=True, kw_only=True)
class BuiltInConfig(Config):
    normalize_obs: bool = setting(
        False,
        "Standardize observations by their running mean and deviation; of a Dict, the entries that "
        "are numbers.",
        atari=False,
        numbers=True,
    )
    own_heads: bool = setting(
        False, "Your `network` gives the policy and the value, or Q, so jaxrl adds no layers."
    )
    loss: t.Loss = setting(None, "Your own loss: a function or a Flax module of `LossInputs`.")
    loss_coefs: t.Coefs = setting(
        t.FrozenMapping(), "Numbers or schedules for that loss, which then work like settings."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss is None:
            self.refuse_unused("without your own loss", "loss_coefs")
        if self.own_heads:
            self._check_own_heads()

    def _check_own_heads(self) -> None:
        if not hasattr(self.network, "apply"):
            raise ConfigError("own_heads needs your own Flax module as `network`")
        if "Discrete" not in self.action_spaces:
            raise ConfigError(f"{self.agent} has several networks, so it cannot take own_heads")
        names = (name for name in _OF_OUR_HEADS if name in self.fields())
        self.refuse_unused("with own_heads", *names)

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve(traits, platform)
        shared = getattr(config, "shared_network", None)
        if "critic_only" in traits and shared is not None and (shared or self.own_heads):
            raise ConfigError(
                "critic_only needs a policy and a value network that jaxrl keeps apart, so it "
                "rules out shared_network and own_heads; critic_only=[] hides nothing"
            )
        return config
