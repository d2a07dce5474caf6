"""Settings of the actor-critic agents."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from jaxrl.config import types as t
from jaxrl.config.asynchronous import BoundedLagConfig
from jaxrl.config.base import Config
from jaxrl.config.fields import AUTO, inherited, setting
from jaxrl.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(Config):
    gae_lambda: t.Fraction = setting(0.95, "GAE's lambda; 1 gives n-step returns.", traced=True)
    fragment_length: t.Count | None = setting(
        None, "Returns bootstrap after every so many steps. If unset: at the rollout's end."
    )
    value_coef: t.Weight = setting(0.5, "Weight of half the squared value error.", traced=True)
    entropy_coef: t.Schedule = setting(
        0.01, "Weight of the entropy bonus.", traced=True, continuous=0.0
    )
    shared_network: bool = setting(
        False, "Policy and value share their hidden layers.", pixels=True, grid=True
    )
    state_dependent_std: bool = setting(
        False, "The deviation of Box actions is an output of the network, not a parameter."
    )
    normalize_rewards: bool = setting(
        True, "Divide rewards by the running deviation of the discounted return.", atari=False
    )
    normalize_advantages: bool = setting(True, "Standardize advantages over each rollout.")
    recurrent: Annotated[Literal["lstm", "gru"], t.Lowercase] | None = setting(
        None, "A core with memory after the hidden layers, trained through each rollout."
    )
    recurrent_size: t.Count = setting(128, "Its width.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recurrent is None:
            self.refuse_unused("without recurrent", "recurrent_size")

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve((*traits, "recurrent") if self.recurrent else traits, platform)
        if "continuous" not in traits:
            config.refuse_unused("without Box actions", "state_dependent_std")
        if (config.fragment_length or 0) >= config.rollout_length:
            config.refuse_unused("unless it is below rollout_length", "fragment_length")
        if config.normalize_advantages and config.rollout_size == 1:
            raise ConfigError(
                "normalize_advantages needs more than one sample; raise num_envs or rollout_length"
            )
        return config


@dataclass(frozen=True, kw_only=True)
class A2CConfig(ActorCriticConfig):
    """Advantage actor-critic (Mnih et al., 2016), synchronous."""

    agent: Annotated[Literal["a2c"], t.Lowercase] = setting("a2c", "The algorithm.")
    rollout_length: t.Count = inherited(Config, "rollout_length", 16, pixels=5, grid=5)
    lr: t.Schedule | None = inherited(Config, "lr", 7e-4)
    optimizer: t.Optimizer = inherited(Config, "optimizer", "adam", pixels="rmsprop")
    gae_lambda: t.Fraction = inherited(ActorCriticConfig, "gae_lambda", 1.0)
    normalize_advantages: bool = inherited(ActorCriticConfig, "normalize_advantages", False)


@dataclass(frozen=True, kw_only=True)
class A3CConfig(A2CConfig, BoundedLagConfig):
    """A3C (Mnih et al., 2016): each actor's gradient is applied as it arrives."""

    agent: Annotated[Literal["a3c"], t.Lowercase] = setting("a3c", "The algorithm.")  # type: ignore[assignment]
    rollout_length: t.Count = inherited(Config, "rollout_length", 20)
    lr: t.Schedule | None = inherited(Config, "lr", 3e-4, pixels=1e-4)
    optimizer: t.Optimizer = inherited(Config, "optimizer", "adam")


@dataclass(frozen=True, kw_only=True)
class IMPALAConfig(A2CConfig, BoundedLagConfig):
    """IMPALA (Espeholt et al., 2018): a batch is as many rollouts as there are actors."""

    agent: Annotated[Literal["impala"], t.Lowercase] = setting("impala", "The algorithm.")  # type: ignore[assignment]
    num_envs: t.Count = inherited(Config, "num_envs", 16, pixels=32)
    rollout_length: t.Count = inherited(Config, "rollout_length", 20)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_unused("on V-trace; shorten rollout_length", "fragment_length")

    @property
    def reports_per_update(self) -> int:
        return self.num_actors


@dataclass(frozen=True, kw_only=True)
class PPOConfig(ActorCriticConfig):
    """Proximal policy optimization (Schulman et al., 2017)."""

    agent: Annotated[Literal["ppo"], t.Lowercase] = setting("ppo", "The algorithm.")
    num_envs: t.Count = inherited(Config, "num_envs", 16, pixels=8)
    lr: t.Schedule | None = inherited(
        Config, "lr", 1e-3, pixels=2.5e-4, continuous=3e-4, recurrent=3e-4
    )
    num_epochs: t.Count = setting(4, "Passes over each rollout.", pixels=4, continuous=10)
    minibatch_size: t.Count = setting(
        AUTO,
        "Samples per gradient step; divides the rollout. By default near 256, within a sixteenth "
        "to a quarter of the rollout.",
    )
    clip_ratio: t.Schedule = setting(
        0.2, "How far the probability ratio may leave 1.", traced=True, pixels=0.1
    )
    clip_value: t.Positive | None = setting(
        None, "How far a value may move from its rollout's; null for no limit.", traced=True
    )
    kl_coef: t.Weight = setting(0.0, "Weight of the KL penalty at the start.", traced=True)
    kl_target: t.Positive | None = setting(
        None, "Adapt the penalty's weight to hold this KL; null keeps it fixed.", traced=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kl_coef == 0:
            self.refuse_unused("while kl_coef is 0", "kl_target")

    @property
    def sample_reuse(self) -> float:
        return self.num_epochs

    @property
    def shuffled_span(self) -> int:
        """How many consecutive steps stay together in a minibatch."""
        return self.rollout_length if self.recurrent else 1

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve(traits, platform)
        batch = config.rollout_size
        sizes = [size for size in divisors(batch) if size % config.shuffled_span == 0]
        if config.is_auto("minibatch_size"):
            # Whole multiples of num_envs split over any devices that the environments do.
            wanted = min(batch / 4, max(256, batch / 16))
            fitting = [size for size in sizes if config.recurrent or size % config.num_envs == 0]
            size = min(fitting, key=lambda size: abs(math.log(size / wanted)))
            return config.replace(minibatch_size=size)
        if config.minibatch_size not in sizes:
            nearest = min(sizes, key=lambda size: abs(size - config.minibatch_size))
            raise ConfigError(
                f"minibatch_size={config.minibatch_size} does not divide the rollout of "
                f"{config.num_envs} x {config.rollout_length} = {batch} steps"
                f"{' between environments' if config.recurrent else ''}; the nearest that does "
                f"is {nearest}"
            )
        return config

    def check_devices(self, devices: int) -> None:
        super().check_devices(devices)
        what = "devices x rollout steps" if self.recurrent else "devices"
        self.check_divisible("minibatch_size", devices * self.shuffled_span, what)


def divisors(number: int) -> list[int]:
    small = [size for size in range(1, math.isqrt(number) + 1) if number % size == 0]
    return sorted({*small, *(number // size for size in small)})
