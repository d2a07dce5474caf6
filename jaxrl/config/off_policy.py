"""Settings of DQN."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from jaxrl.config import types as t
from jaxrl.config.asynchronous import AsyncConfig
from jaxrl.config.base import MAX_CHUNK, Config
from jaxrl.config.fields import AUTO, inherited, setting
from jaxrl.errors import ConfigError, NoEffect

_ATARI_ATOMS = {"v_min": -10.0, "v_max": 10.0}  # as published (Bellemare et al., 2017)


@dataclass(frozen=True, kw_only=True)
class DQNConfig(AsyncConfig):
    """Deep Q-learning (Mnih et al., 2015), with each part of Rainbow as an option."""

    agent: Annotated[Literal["dqn"], t.Lowercase] = setting("dqn", "The algorithm.")
    rollout_length: t.Count = inherited(Config, "rollout_length", 1)
    activation: t.Activation | None = inherited(
        Config, "activation", "relu", pixels="relu", grid="relu"
    )
    lr: t.Schedule | None = inherited(Config, "lr", 1e-3, pixels=2.5e-4, grid=5e-4)
    max_grad_norm: t.Positive | None = inherited(Config, "max_grad_norm", 10.0)
    normalize_rewards: bool = setting(
        AUTO,
        "Divide rewards by the root mean square of those that are not zero. On by default, "
        "except on Atari, with clip_rewards, and where v_min or v_max is set.",
    )

    batch_size: t.Count = setting(128, "Replayed samples per gradient step.", pixels=64, grid=64)
    replay_ratio: t.Positive = setting(
        16.0, "Replayed samples per environment step.", pixels=8.0, grid=4.0
    )
    replay_capacity: t.Count = setting(100_000, "Observations that replay holds.", pixels=200_000)
    replay_storage: Annotated[Literal["device", "host"], t.Lowercase] = setting(
        "device", "Where replay keeps its frames; 'host' is for buffers larger than the GPU."
    )
    learning_starts: t.Whole = setting(
        1000, "Steps before the first gradient step.", pixels=10_000, grid=5000
    )
    epsilon: t.Schedule = setting(
        AUTO,
        "Chance of a random action. By default from 1 to 0.01 over the first tenth of the run, or "
        "0 with noisy layers.",
        traced=True,
    )
    epsilon_spread: t.Weight = setting(
        1.0, "Asynchronous actors use powers of epsilon, from 1 to 1 plus this."
    )
    target_period: t.Count | None = setting(
        AUTO, "Steps between copies to the target network: 1,000, unless target_mix is set."
    )
    target_mix: t.Share | None = setting(
        None, "Polyak targets: the share mixed in at each gradient step.", traced=True
    )
    huber_delta: t.Positive | None = setting(
        1.0,
        "The error at which the loss turns linear; null for never.",
        traced=True,
        atari=1.0,
        image_leaves=1.0,
        numbers=None,
    )

    n_step: t.Window = setting(
        3, "Rewards before the bootstrap.", atari=3, image_leaves=3, numbers=5
    )
    double: bool = setting(True, "The online network picks the action to bootstrap from.")
    dueling: bool = setting(False, "Separate streams for the value and the advantages.")
    head_layers: t.Widths | None = setting(
        None,
        "Widths of ReLU layers in the Q head, after `network`; with dueling, each stream has them "
        "all. If unset: the head takes over the network's last dense layer.",
    )
    noisy: bool = setting(False, "Explore through learned noise in the head's weights.")
    layer_norm: bool = setting(
        True,
        "Normalize each hidden layer before its activation.",
        atari=False,
        image_leaves=False,
        numbers=True,
        pixels=False,
        grid=False,
    )
    num_atoms: t.Window = setting(1, "Above 1, learn a distribution of returns on this many (C51).")
    v_min: t.Real = setting(AUTO, "The lowest atom. By default the negative of v_max's default.")
    v_max: t.Real = setting(
        AUTO, "The highest atom. By default 10 on Atari, else 1 / (1 - gamma), at most 1,000."
    )
    prioritized: bool = setting(False, "Replay samples with larger errors more often.")
    priority_alpha: t.Fraction = setting(0.5, "Exponent of the priorities.", traced=True)
    priority_beta: t.Schedule = setting(0.5, "Exponent of the importance weights.", traced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_mix is not None:
            self.refuse_unused("while target_mix is set", "target_period")
        elif self.target_period is None:
            raise ConfigError("target_period and target_mix are both null; set one of them")
        if (self.num_actors or 1) == 1:
            self.refuse_unused("without several actors", "epsilon_spread")
        if not self.prioritized:
            self.refuse_unused("without prioritized", "priority_alpha", "priority_beta")
        if self.num_atoms == 1:
            moved = [x for x, usual in _ATARI_ATOMS.items() if getattr(self, x) != usual]
            self.refuse_unused("while num_atoms is 1", *moved)
        elif self.huber_delta not in (1, AUTO):
            raise NoEffect("huber_delta", "while num_atoms is above 1")
        if AUTO not in (self.v_min, self.v_max) and self.v_min >= self.v_max:
            raise ConfigError(f"v_min={self.v_min} should be below v_max={self.v_max}")
        if hasattr(self.network, "apply"):
            if self.layer_norm is True:
                raise NoEffect("layer_norm", "on your own Flax module")
            object.__setattr__(self, "layer_norm", False)

    @classmethod
    def outdated(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> list[str]:
        names = super().outdated(settings, changes)
        if "noisy" in changes and cls.checked("epsilon", settings.get("epsilon", AUTO)) == 0:
            names += ["epsilon"] * cls.checked("noisy", settings.get("noisy", False))
        if changes.get("target_period") not in (None, AUTO):
            names.append("target_mix")
        if "num_atoms" in changes and settings.get("num_atoms", 1) == 1:
            names += [x for x, unused in _ATARI_ATOMS.items() if settings.get(x) == unused]
        if "target_mix" in changes and settings.get("target_period") is None:
            names.append("target_period")
        return names

    @property
    def sample_reuse(self) -> float:
        return self.replay_ratio

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        if self.num_atoms > 1 and self.is_auto("huber_delta"):
            return self.replace(huber_delta=1).resolve(traits, platform)
        config = super().resolve(traits, platform)
        size = config.rollout_size
        unset = [name for name in _ATARI_ATOMS if config.is_auto(name)]
        if config.is_auto("normalize_rewards"):
            # Atoms that were placed by hand are in the environment's units.
            placed = config.num_atoms > 1 and len(unset) < 2
            fixed = placed or config.clip_rewards or "atari" in traits
            config = config.replace(normalize_rewards=not fixed)
        published = "atari" in traits or config.num_atoms == 1
        wider = 1 if published else round(0.1 / max(1 - config.gamma, 1e-3), 6)
        config = config.replace(**{name: wider * _ATARI_ATOMS[name] for name in unset})
        if config.is_auto("epsilon"):
            falling = [[0, 1], [max(2, config.total_steps // 10), 0.01]]
            config = config.replace(epsilon=0 if config.noisy else falling)
        if config.is_auto("target_period"):
            config = config.replace(target_period=None if config.target_mix else max(1000, size))
        if config.target_period is not None and config.target_period < size:
            raise ConfigError(
                f"target_period={config.target_period} is shorter than one rollout of {size} steps"
            )
        if not 1e-3 <= config.replay_ratio <= MAX_CHUNK / 1000 / size:
            raise ConfigError(
                f"replay_ratio should lie between 0.001 and {MAX_CHUNK / 1000 / size:,.0f} with "
                f"rollouts of {size:,} steps"
            )
        return config

    def check_devices(self, devices: int) -> None:
        super().check_devices(devices)
        self.check_divisible("batch_size", devices)
