"""Settings of actors that run free of the learner."""

from dataclasses import dataclass
from typing import ClassVar, Self

from jaxrl.config import types as t
from jaxrl.config.base import Config
from jaxrl.config.fields import AUTO, inherited, setting


@dataclass(frozen=True, kw_only=True)
class AsyncConfig(Config):
    num_actors: t.Window | None = setting(
        None, "Asynchronous actors, each a thread with an equal share of the environments."
    )
    actor_devices: t.Whole = setting(
        0, "Devices for the actors alone, after the learner's; with 0 they share those.", free=True
    )
    actor_timeout: t.Positive = setting(
        300.0, "Seconds for one rollout, after which an actor counts as hung.", free=True
    )

    # Whether an actor starts its next rollout only once the learner has used its last.
    actors_wait: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_actors is None:
            self.refuse_unused("without num_actors", "actor_devices", "actor_timeout")

    @property
    def asynchronous(self) -> bool:
        return self.num_actors is not None

    @property
    def reports_per_update(self) -> int:
        return 1

    @property
    def staleness_limit(self) -> int | None:
        """Updates by which a rollout may lag before it is left out."""
        return None

    @property
    def rollout_size(self) -> int:
        if self.num_actors is None:
            return super().rollout_size
        return super().rollout_size * self.reports_per_update // self.num_actors

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve(traits, platform)
        config.check_divisible("num_envs", config.num_actors or 1, "actors")
        return config

    def check_devices(self, devices: int) -> None:
        super().check_devices(devices)
        if self.num_actors is not None:
            self.check_divisible("num_envs", devices * self.num_actors, "devices x actors")


@dataclass(frozen=True, kw_only=True)
class BoundedLagConfig(AsyncConfig):
    """For agents that are always asynchronous, and need recent parameters to act with."""

    num_actors: t.Window = inherited(AsyncConfig, "num_actors", 4)
    max_staleness: t.Whole = setting(
        AUTO,
        "A rollout whose parameters are more updates behind is left out. By default, as many as "
        "8 rollouts of every actor make, and at least 8.",
    )

    @property
    def staleness_limit(self) -> int:
        return self.max_staleness

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        config = super().resolve(traits, platform)
        if config.is_auto("max_staleness"):
            usual = 8 * config.num_actors // config.reports_per_update
            return config.replace(max_staleness=max(8, usual))
        return config
