"""Settings of the agents that learn from fresh rollouts."""

import math
from dataclasses import dataclass
from typing import Self

from jaxrl.config import types as t
from jaxrl.config.built_in import BuiltInConfig
from jaxrl.config.fields import AUTO, setting
from jaxrl.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class RolloutConfig(BuiltInConfig):
    normalize_rewards: bool = setting(
        True, "Divide rewards by the running deviation of the discounted return.", atari=False
    )
    recurrent: t.Recurrent = setting(
        None,
        "A core with memory after the hidden layers, trained through each rollout: 'lstm', 'gru' "
        "or a Flax RNN cell.",
    )
    recurrent_size: t.Count = setting(128, "Hidden size of the LSTM or GRU.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recurrent is None:
            self.refuse_unused("without recurrent", "recurrent_size")
        elif not isinstance(self.recurrent, str):
            self.refuse_unused("on your own cell", "recurrent_size")

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        return super().resolve((*traits, "recurrent") if self.recurrent else traits, platform)


@dataclass(frozen=True, kw_only=True)
class EpochsConfig(RolloutConfig):
    """For agents that pass over each rollout several times, in shuffled minibatches."""

    faster_learning = "lower num_epochs, or raise minibatch_size"

    num_epochs: t.Count = setting(4, "Passes over each rollout.")
    minibatch_size: t.Count = setting(
        AUTO,
        "Samples per gradient step; divides the rollout. By default near 256, within a sixteenth "
        "to a quarter of the rollout.",
    )

    @property
    def sample_reuse(self) -> float:
        return self.num_epochs

    @property
    def num_minibatches(self) -> int:
        return self.rollout_size // self.minibatch_size

    def describe(self) -> list[str]:
        return [f"{self.num_epochs} epochs x {self.num_minibatches} of {self.minibatch_size:,}"]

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
