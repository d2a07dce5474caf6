"""Settings of DQN."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from jaxrl.config import types as t
from jaxrl.config.base import Config
from jaxrl.config.fields import AUTO, inherited, setting
from jaxrl.config.off_policy import OffPolicyConfig
from jaxrl.config.registry import built_in
from jaxrl.errors import ConfigError, NoEffect

_ATARI_ATOMS = {"v_min": -10.0, "v_max": 10.0}  # as published (Bellemare et al., 2017)
# At a constant rate, about one CartPole run in six ends with a worse policy than it has had.
_SETTLING = (("0%", 1e-3), ("50%", 1e-3), ("100%", 1e-4))


@built_in("dqn", "jaxrl.agents.dqn_agent:make_dqn")
@dataclass(frozen=True, kw_only=True)
class DQNConfig(OffPolicyConfig):
    """Deep Q-learning (Mnih et al., 2015), with each part of Rainbow as an option."""

    action_spaces = ("Discrete",)

    lr: t.Schedule | None = inherited(
        Config, "lr", _SETTLING, number_grid=_SETTLING, pixels=2.5e-4, grid=5e-4
    )
    max_grad_norm: t.Positive | None = inherited(Config, "max_grad_norm", 10.0)
    normalize_rewards: bool = inherited(OffPolicyConfig, "normalize_rewards", AUTO)

    epsilon: t.Schedule = setting(
        AUTO,
        "Chance of a random action. By default DQN's falls from 1 to 0.01 over the first tenth of "
        "the run, or is 0 with noisy layers.",
        traced=True,
        logged=True,
    )
    epsilon_spread: t.Weight = setting(
        1.0, "Asynchronous actors use powers of epsilon, from 1 to 1 plus this."
    )
    target_period: t.Count | None = setting(
        AUTO, "Steps between copies to the target network: 1,000, unless target_mix is set."
    )
    target_mix: t.Share | None = inherited(OffPolicyConfig, "target_mix", None)
    huber_delta: t.Positive | None = inherited(
        OffPolicyConfig, "huber_delta", 1.0, atari=1.0, image_leaves=1.0, numbers=None
    )

    n_step: t.Window = inherited(OffPolicyConfig, "n_step", 3, atari=3, image_leaves=3, numbers=5)
    double: bool = setting(True, "The online network picks the action to bootstrap from.")
    dueling: bool = setting(False, "Separate streams for the value and the advantages.")
    head_layers: t.Widths | None = setting(
        None,
        "Widths of ReLU layers in the Q head, after `network`; with dueling, each stream has them "
        "all. If unset: the head takes over the network's last dense layer.",
    )
    noisy: bool = setting(False, "Explore through learned noise in the head's weights.")
    layer_norm: bool = inherited(
        OffPolicyConfig,
        "layer_norm",
        True,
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target_mix is not None:
            self.refuse_unused("while target_mix is set", "target_period")
        elif self.target_period is None:
            raise ConfigError("target_period and target_mix are both null; set one of them")
        if (self.num_actors or 1) == 1:
            self.refuse_unused("without several actors", "epsilon_spread")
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
        return config
