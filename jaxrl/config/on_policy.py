"""Settings of the actor-critic agents."""

from dataclasses import dataclass
from typing import Self

from jaxrl.config import types as t
from jaxrl.config.asynchronous import BoundedLagConfig
from jaxrl.config.base import Config
from jaxrl.config.fields import inherited, setting
from jaxrl.config.registry import built_in
from jaxrl.config.rollouts import EpochsConfig, RolloutConfig
from jaxrl.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(RolloutConfig):
    gae_lambda: t.Fraction = setting(0.95, "GAE's lambda; 1 gives n-step returns.", traced=True)
    fragment_length: t.Count | None = setting(
        None, "Returns bootstrap after every so many steps. If unset: at the rollout's end."
    )
    value_coef: t.Weight = setting(0.5, "Weight of half the squared value error.", traced=True)
    entropy_coef: t.Schedule = setting(
        0.01, "Weight of the entropy bonus.", traced=True, continuous=0.0
    )
    shared_network: bool = setting(
        False,
        "Policy and value share their hidden layers.",
        critic_only=False,
        pixels=True,
        grid=True,
    )
    state_dependent_std: bool = setting(
        False, "The deviation of Box actions is an output of the network, not a parameter."
    )
    normalize_advantages: bool = setting(True, "Standardize advantages over each rollout.")

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve(traits, platform)
        if "continuous" not in traits:
            config.refuse_unused("without Box actions", "state_dependent_std")
        if (config.fragment_length or 0) >= config.rollout_length:
            config.refuse_unused("unless it is below rollout_length", "fragment_length")
        if config.normalize_advantages and config.rollout_size == 1:
            raise ConfigError(
                "normalize_advantages needs more than one sample; raise num_envs or rollout_length"
            )
        return config


@built_in("a2c", "jaxrl.agents.a2c:make_a2c")
@dataclass(frozen=True, kw_only=True)
class A2CConfig(ActorCriticConfig):
    """Advantage actor-critic (Mnih et al., 2016), synchronous."""

    rollout_length: t.Count = inherited(Config, "rollout_length", 16, pixels=5, grid=5)
    lr: t.Schedule | None = inherited(Config, "lr", 7e-4)
    optimizer: t.Optimizer = inherited(Config, "optimizer", "adam", pixels="rmsprop")
    gae_lambda: t.Fraction = inherited(ActorCriticConfig, "gae_lambda", 1.0)
    normalize_advantages: bool = inherited(ActorCriticConfig, "normalize_advantages", False)


@built_in("a3c", "jaxrl.agents.a3c:make_a3c")
@dataclass(frozen=True, kw_only=True)
class A3CConfig(A2CConfig, BoundedLagConfig):
    """A3C (Mnih et al., 2016): each actor's gradient is applied as it arrives."""

    rollout_length: t.Count = inherited(Config, "rollout_length", 20)
    lr: t.Schedule | None = inherited(Config, "lr", 3e-4, pixels=1e-4)
    optimizer: t.Optimizer = inherited(Config, "optimizer", "adam")

    actors_wait = True


@built_in("impala", "jaxrl.agents.impala:make_impala")
@dataclass(frozen=True, kw_only=True)
class IMPALAConfig(A2CConfig, BoundedLagConfig):
    """IMPALA (Espeholt et al., 2018): the learner takes batches of rollouts, with V-trace."""

    num_envs: t.Count = inherited(Config, "num_envs", 16, pixels=32)
    rollout_length: t.Count = inherited(Config, "rollout_length", 20)
    rollouts_per_update: t.Window | None = setting(
        None,
        "Rollouts in one batch, from whichever actors finish first. Each has the environments of "
        "one actor. If unset: as many as there are actors.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_unused("on V-trace; shorten rollout_length", "fragment_length")

    @property
    def reports_per_update(self) -> int:
        return self.rollouts_per_update or self.num_actors


@built_in("ppo", "jaxrl.agents.ppo:make_ppo")
@dataclass(frozen=True, kw_only=True)
class PPOConfig(EpochsConfig, ActorCriticConfig):
    """Proximal policy optimization (Schulman et al., 2017)."""

    num_envs: t.Count = inherited(Config, "num_envs", 16, pixels=8)
    lr: t.Schedule | None = inherited(
        Config, "lr", 1e-3, pixels=2.5e-4, continuous=3e-4, recurrent=3e-4
    )
    num_epochs: t.Count = inherited(EpochsConfig, "num_epochs", 4, pixels=4, continuous=10)
    clip_ratio: t.Schedule = setting(
        0.2, "How far the probability ratio may leave 1.", traced=True, pixels=0.1
    )
    clip_value: t.Positive | None = setting(
        None,
        "Clips the new value prediction to within this distance of the one made during the "
        "rollout; null for no limit.",
        traced=True,
    )
    kl_coef: t.Weight = setting(0.0, "Weight of the KL penalty at the start.", traced=True)
    kl_target: t.Positive | None = setting(
        None, "Adapt the penalty's weight to hold this KL; null keeps it fixed.", traced=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kl_coef == 0:
            self.refuse_unused("while kl_coef is 0", "kl_target")
