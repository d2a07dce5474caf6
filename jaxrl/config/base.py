"""Settings common to all agents. Sizes are global, and periods count environment steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from jaxrl.config import types as t
from jaxrl.config.fields import AUTO, Settings, setting
from jaxrl.config.registry import AGENTS, names_for
from jaxrl.errors import ConfigError

if TYPE_CHECKING:
    from jaxrl.spaces import EnvSpec

MAX_BATCH = 2**27  # steps per update
MAX_CHUNK = 2**30  # steps per log point
GROUPS = ("loss_coefs", "env_params")  # settings whose entries are traced settings of their own


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """The settings that every agent has. An agent's own config class extends it.

    A subclass declares its settings with `setting`. It may also narrow `action_spaces`, and
    override `resolve`, `check_devices` and `describe`.
    """

    action_spaces: ClassVar[tuple[str, ...]] = ("Discrete", "MultiDiscrete", "Box")
    # What messages tell the user to lower, if `per_env` is too large or learning is too slow.
    sized_by: ClassVar[str | None] = None
    faster_learning: ClassVar[str] = "use a smaller network, or raise rollout_length"

    agent: str = setting("", "The algorithm.")
    env: t.Environment = setting(
        None,
        "A name, a JAX environment, or a function that makes a gymnasium one. If the function "
        "takes num_envs, it makes a vector of them.",
    )
    env_kwargs: t.Keywords = setting(
        t.FrozenMapping(), "Options of the environment; for gymnax, also its parameters."
    )
    env_params: t.EnvParams = setting(
        t.FrozenMapping(),
        "Numbers or schedules for a JAX environment's parameters, which then work like settings. "
        "With NAME_low and NAME_high, each episode draws its own value.",
    )
    randomize: t.Randomize = setting(
        None, "Your function (key, params, env_params) that gives each episode's parameters."
    )
    image_size: t.Pair | None = setting(None, "Side, or [height, width], of Atari frames: 84.")
    action_mask: str | Literal[False] | None = setting(
        None,
        "The entry of a Dict observation that marks the allowed actions. If unset: 'action_mask', "
        "where there is one; false for no mask.",
    )
    critic_only: t.Names | None = setting(
        None,
        "Entries of a Dict observation that the policy does not see. If unset: those of Brax and "
        "Playground whose names begin with 'privileged'.",
    )
    obs_kind: t.Kinds = setting(
        None,
        "Read observations as 'pixels', 'symbols' or 'numbers'; for a Dict, also by entry, as in "
        "{board: symbols}. If unset: decided from the space.",
    )
    total_steps: t.Steps = setting(
        1_000_000, "Steps summed over all environments, rounded up to whole rollouts."
    )
    seed: t.Seed = setting(0, "Read by `run` and the command line; `make_train` takes a key.")

    num_envs: t.Count = setting(16, "Environments, over all devices.")
    rollout_length: t.Count = setting(128, "Steps of each environment between updates.")
    gamma: t.Fraction = setting(0.99, "Discount.", traced=True)
    clip_rewards: bool = setting(False, "Learn from the sign of each reward.", atari=True)

    network: t.Network = setting(
        "mlp",
        "A name, a list of widths and (channels, kernel, stride, padding) layers, or a Flax "
        "module.",
        image_leaves="per_leaf",
        pixels="nature",
        grid="minatar",
    )
    activation: t.Activation | None = setting(
        "tanh", "Follows each hidden layer; 'linear' for none.", pixels="relu", grid="relu"
    )
    channels: Annotated[Literal["first", "last"], t.Lowercase] | None = setting(
        None, "Where images have their channels. If unset: first if that axis is the shortest."
    )
    precision: Annotated[Literal["float32", "bfloat16"], t.Lowercase] = setting(
        AUTO, "Of the hidden layers' arithmetic: bfloat16 for pixels on a GPU, else float32."
    )
    init_from: t.Folder = setting(
        None, "A run directory whose newest weights and normalizers this run starts with."
    )
    new_heads: bool = setting(
        False, "With init_from, keep the hidden layers but start the policy and value heads anew."
    )

    lr: t.Schedule | None = setting(3e-4, "Learning rate.", traced=True, logged=True)
    optimizer: t.Optimizer = setting(
        "adam", "'adam', 'radam', 'rmsprop', an optax optimizer, or a function from `lr` to one."
    )
    optimizer_eps: t.Positive = setting(1e-5, "Added to the optimizer's root.", traced=True)
    max_grad_norm: t.Positive | None = setting(
        0.5, "Limit on the norm of the whole gradient; null for none.", traced=True
    )

    devices: t.Count = setting(1, "Devices that share one learner.", free=True)
    platform: Annotated[Literal["cpu", "gpu", "tpu"], t.Lowercase] | None = setting(
        None,
        "Insist on a kind of device. If unset: `run` picks by the size of the work.",
        free=True,
    )
    pools: t.OneOrTwo | None = setting(
        None,
        "Host environment pools per device; with 2, one steps while the agent acts on the other. "
        "If unset: 2 on an accelerator, and 1 on the CPU or for rollouts of one step.",
        free=True,
    )
    env_processes: bool = setting(
        False, "Run each gymnasium environment in a process of its own.", free=True
    )
    log_every: t.Steps | None = setting(
        None,
        "Steps per log point and compiled chunk. If unset: a fiftieth of the run, at most 100,000 "
        "(10,000 for pixels and gymnasium), and no longer than the two periods below.",
        free=True,
    )
    info_metrics: t.Names = setting(
        (),
        "Entries of the environment's info to log, such as ['success']. Each is read at an "
        "episode's last step.",
        free=True,
    )
    checkpoint_every: t.Steps | None = setting(
        None, "Steps between checkpoints, which fall on log points.", free=True
    )
    eval_every: t.Steps | None = setting(
        None, "Steps between evaluations, which fall on log points.", free=True
    )
    eval_episodes: t.Count = setting(30, "Episodes of each such evaluation.", free=True)
    eval_max_steps: t.Steps | None = setting(
        None,
        "Any evaluation cuts an episode after this many steps. If unset: 10,000, or the "
        "environment's own time limit where that lies between 10,000 and 200,000.",
        free=True,
    )
    checkpoint_seconds: t.Positive | None = setting(
        600.0, "Time between checkpoints; null for no timed ones.", free=True
    )
    keep_checkpoints: t.Count = setting(3, "How many of the newest to keep.", free=True)
    stop_return: t.Real | None = setting(
        None,
        "Stop at this score: an evaluation's with eval_every, else the recent training episodes'.",
        free=True,
    )
    stop_episodes: t.Count = setting(100, "How many training episodes that takes.", free=True)
    stop_seconds: t.Positive | None = setting(
        None, "Stop after this much training time, over all starts.", free=True
    )

    def __post_init__(self) -> None:
        if self.env is None:
            raise ConfigError("env is missing; name one, such as CartPole-v1")
        super().__post_init__()
        self._name_agent()
        if hasattr(self.network, "apply"):
            self.refuse_unused("on your own Flax module", "activation")
        elif self.activation is None:
            raise ConfigError("activation cannot be null; 'linear' stands for no activation")
        self._check_optimizer()
        self._check_groups()
        if self.stop_return is None or self.eval_every:
            self.refuse_unused("without stop_return, or with eval_every", "stop_episodes")
        if self.init_from is None:
            self.refuse_unused("without init_from", "new_heads")
        if self.eval_every is None:
            self.refuse_unused("without eval_every", "eval_episodes")
        if self.log_every and self.log_every > MAX_CHUNK:
            raise ConfigError(f"log_every should be at most {MAX_CHUNK:,}")

    def _name_agent(self) -> None:
        names = names_for(type(self))
        agent = self.agent.lower() or next(iter(names), "")
        if agent and agent not in names:
            takes = f"is for {' or '.join(names)}" if names else "is not registered"
            raise ConfigError(f"agent is {self.agent!r}, but {type(self).__name__} {takes}")
        object.__setattr__(self, "agent", agent)

    def _check_optimizer(self) -> None:
        if not isinstance(self.optimizer, str):
            self.refuse_unused("on your own optimizer", "optimizer_eps")
        if hasattr(self.optimizer, "update"):
            advice = "; pass a function of the rate instead, as in optimizer=optax.adamw"
            self.refuse_unused(f"on an optimizer that has its own rate{advice}", "lr")
            object.__setattr__(self, "lr", None)
        elif self.lr is None:
            raise ConfigError("lr should be a number or [[step, value], ...], got None")

    def _groups(self) -> dict[str, Any]:
        return {group: getattr(self, group) for group in GROUPS if group in self.fields()}

    def _check_groups(self) -> None:
        taken = dict.fromkeys(self.fields(), "a setting")
        for group, entries in self._groups().items():
            for name in (x for x in entries if x != x.lower() or not x.isidentifier()):
                raise ConfigError(f"{group} should have names like reward_coef, got {name!r}")
            for name in entries.keys() & taken:
                raise ConfigError(f"{group} cannot have {name!r}, which is {taken[name]}")
            taken |= dict.fromkeys(entries, f"in {group}")

    @classmethod
    def changed(cls, settings: Mapping[str, Any], changes: Mapping[str, Any]) -> Self:
        """An entry of `loss_coefs` or `env_params` can be changed by its own name."""
        changes = dict(changes)
        for group in GROUPS:
            entries = changes.get(group) or settings.get(group)
            names = entries.keys() - cls.fields() if isinstance(entries, Mapping) else ()
            if own := {name: changes.pop(name) for name in names if name in changes}:
                changes[group] = {**entries, **own}  # type: ignore[dict-item]
        return super().changed(settings, changes)

    def traced(self) -> dict[str, Any]:
        """The settings that are numbers in the state, and so change no compiled program."""
        given = self.marked("traced")
        given |= {name: x for group in self._groups().values() for name, x in group.items()}
        return {name: t.in_steps(name, x, self.total_steps) for name, x in given.items()}

    def hparams(self, spec: "EnvSpec") -> dict[str, Any]:
        """The traced settings at step 0 on an environment, for calling an agent yourself."""
        given = self.resolve(spec.traits, "cpu").traced()
        return {name: x[0][1] if isinstance(x, tuple) else x for name, x in given.items()}

    def describe(self) -> list[str]:
        """Phrases on how the agent learns from a rollout, for the first lines of a run."""
        return []

    def without_warm_up(self) -> Self:
        """This config as it trains for most of a run, which is what a profile should time."""
        return self

    @property
    def asynchronous(self) -> bool:
        return False

    @property
    def rollout_size(self) -> int:
        """Steps per update."""
        return self.num_envs * self.rollout_length

    @property
    def sample_reuse(self) -> float:
        """How many gradients each step enters, on average."""
        return 1

    def resolve(self, traits: tuple[str, ...], platform: str) -> Self:
        """This config with every "auto" decided and its schedules in steps, for an environment
        on a kind of device.
        """
        config = self.replace(activation=None) if hasattr(self.network, "apply") else self
        config = config.with_defaults(traits)
        config = config.replace(
            **{x: y for x, y in config.traced().items() if isinstance(y, tuple)}
        )
        if config.is_auto("precision"):
            half = "pixels" in traits and platform != "cpu" and config.activation is not None
            config = config.replace(precision="bfloat16" if half else "float32")
        if config.rollout_size > MAX_BATCH:
            raise ConfigError(f"num_envs x rollout_length should be at most {MAX_BATCH:,}")
        return config

    def check_actions(self, spec: "EnvSpec") -> None:
        """Refuse an action space that the agent cannot take, and name the agents that can."""
        kind = type(spec.action).__name__
        if kind not in self.action_spaces:
            able = sorted(x for x, entry in AGENTS.items() if kind in entry.config.action_spaces)
            given = kind.replace("MultiDiscrete", "MultiDiscrete or MultiBinary")
            raise ConfigError(
                f"{self.agent} needs {' or '.join(self.action_spaces)} actions, but these are a "
                f"{given}; use {', '.join(able[:-1])} or {able[-1]}"
            )

    def check_devices(self, devices: int) -> None:
        """Refuse global sizes that `devices` devices cannot share equally."""
        self.check_divisible("num_envs", devices)

    def check_divisible(self, name: str, parts: int, what: str = "devices") -> None:
        size = getattr(self, name)
        if size % parts:
            nearest = max(1, round(size / parts)) * parts
            raise ConfigError(
                f"{name}={size} cannot be split over {parts} {what}; the nearest that can "
                f"is {nearest}"
            )
