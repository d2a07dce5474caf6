"""What `make_train` returns, whichever runner is behind it."""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from jaxrl.agents import Agent, make_agent
from jaxrl.agents.base import Metrics
from jaxrl.agents.policy import Policy
from jaxrl.config import Config
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumSource
from jaxrl.envs.lookup import Source
from jaxrl.errors import ConfigError
from jaxrl.runners import chunk, faults, hyper
from jaxrl.runners.capacity import check_capacity, check_inputs
from jaxrl.runners.collect import Groups
from jaxrl.runners.devices import Placement, platforms
from jaxrl.runners.state import TrainState, partition

Overrides = Mapping[str, Any] | None


class TrainOutput(NamedTuple):
    state: TrainState
    metrics: dict[str, Any]  # one entry per log point


class Train(ABC):
    """Call it for a whole run, or use `init` and `step` for a loop of your own.

    Attributes:
        config: The config with every "auto" decided.
        num_updates: Rollouts in the run.
        updates_per_chunk: Rollouts in each call of `step` but the last.
        num_chunks: Calls of `step` in the run, which is the number of log points.
    """

    def __init__(self, config: Config, source: Source, placement: Placement) -> None:
        self.source, self.placement = source, placement
        self.config = config = config.resolve(source.spec.traits, placement.platform)
        config.check_devices(config.devices)
        check_inputs(source.spec)
        self.agent = make_agent(config, source.spec, placement.platform)
        check_capacity(self.agent, placement.devices, isinstance(source, HostSource))
        if self.calls_back and "cpu" not in platforms():
            chosen = jax.config.values["jax_platforms"]
            raise ConfigError(
                "gymnasium and replay_storage='host' also need JAX's CPU back end, which "
                f"JAX_PLATFORMS={chosen} leaves out; set JAX_PLATFORMS={chosen},cpu"
            )

        slow = "pixels" in source.spec.traits or isinstance(source, GymnasiumSource)
        limits = (10_000 if slow else 100_000, config.checkpoint_every, config.eval_every)
        wanted = max(config.total_steps / 50, self._least_period())
        period = config.log_every or min(wanted, *filter(None, limits))
        self.num_updates = -(-config.total_steps // config.rollout_size)
        self.updates_per_chunk = max(1, round(period / config.rollout_size))
        self.num_chunks = math.ceil(self.num_updates / self.updates_per_chunk)
        self._prepare()

    @property
    def calls_back(self) -> bool:
        """Whether its programs call Python, for which JAX puts their arguments on the CPU."""
        in_host = vars(self.config).get("replay_storage") == "host"
        return in_host or (
            isinstance(self.source, GymnasiumSource) and not self.config.asynchronous
        )

    def __call__(self, key: jax.Array, overrides: Overrides = None) -> TrainOutput:
        """Train for `total_steps`. `overrides` replace numeric settings, and may be traced."""
        state = self.init(key, overrides)
        if hyper.is_traced(state):
            return TrainOutput(*lax.scan(lambda s, _: self.step(s), state, length=self.num_chunks))
        history = []
        for _ in range(self.num_chunks):
            state, metrics = self.step(state)
            history.append(metrics)
        return TrainOutput(state, jax.tree.map(lambda *points: np.stack(points), *history))

    def init(self, key: jax.Array, overrides: Overrides = None) -> TrainState:
        """The state before the first step. On a host environment, it opens the pools."""
        with self.placement.as_default():
            return self._init(_typed(key), hyper.initial(self.config, overrides))

    def step(self, state: TrainState) -> tuple[TrainState, dict[str, Any]]:
        """Advance by one chunk. `state` is donated: use the one that is returned.

        NaN or infinity raises `NonFiniteError`; under a transform it shows in `metrics["finite"]`.
        """
        with self.placement.as_default():
            state, found = self._step(state)
            return state, self.metrics_of(found)

    def metrics_of(self, found: Metrics) -> dict[str, Any]:
        """What `step` makes of the summary that a chunk's program gives."""
        traced = hyper.is_traced(found)
        metrics: dict[str, Any] = found if traced else jax.device_get(found)
        first, begun = metrics.pop("faults")
        metrics["finite"] = (first == faults.NONE).all()
        xp, missing = (jnp if traced else np), np.float32("nan")
        if traced and jax.config.values["jax_debug_nans"]:
            missing = np.float32("inf")  # or the transform's result would count as a fault
        for name, known in metrics.pop("known").items():
            metrics[name] = xp.where(known, metrics[name], missing)
        if traced:
            return metrics | {"step": metrics["step"].approximate()}
        faults.check(first.tolist(), int(begun), self.config.rollout_size)
        return metrics | {"step": metrics["step"].exact()}

    def variant(self, config: Config) -> Self | None:
        """`config`'s training on these same programs, if only its seed and numbers differ."""
        config = config.resolve(self.source.spec.traits, self.placement.platform)
        if _outline(config) != _outline(self.config):
            return None
        twin = copy.copy(self)
        twin.agent = copy.copy(self.agent)
        twin.config = twin.agent.config = config
        return twin

    def policy(self, state: TrainState) -> Policy:
        """The policy of one run's state. It keeps its own copy of the parameters."""
        if state.step.low.ndim:
            raise ConfigError(
                "this state holds several runs; pick one with jax.tree.map(lambda x: x[0], state)"
            )
        return Policy(self.agent, state.learner, self.placement.local_devices[0])

    def compile(self, state: TrainState) -> Any:
        """Compile `step` now rather than in its first call; returns the learner's program."""
        with self.placement.as_default():
            return [lowered.compile() for lowered in self.lower(state)][-1]

    def abstract_state(self) -> TrainState:
        """What `init` would give, as shapes and shardings. Nothing runs on the run's devices."""
        key, settings = jax.random.key(0), hyper.initial(self.config, None)
        host = self._open(key, self.agent.attached(self.placement.axis))
        start = self._compile_start(host.agent if host else self.agent)
        shapes = jax.eval_shape(start, key, settings, host and host.first_obs)
        layout = partition(self.placement.axis.name)
        return self.placement.abstract(shapes, layout).replace(host=host)

    @abstractmethod
    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        """The programs that `step` runs, the learner's last. `state` may be abstract."""

    def _open(self, key: jax.Array, agent: Agent) -> Any:
        """The state's `host`: the part of a run that lives outside its arrays."""
        return None

    @abstractmethod
    def _prepare(self) -> None:
        """Check and set up what is particular to the runner."""

    @abstractmethod
    def _init(self, key: jax.Array, settings: dict[str, Any]) -> TrainState: ...

    @abstractmethod
    def _step(self, state: TrainState) -> tuple[TrainState, Metrics]: ...

    def _least_period(self) -> int:
        """The fewest steps per chunk that suit the runner."""
        return 1

    def _compile_start(self, agent: Agent) -> Any:
        """(key, settings, the first observations if they come from the host) -> state."""
        axis, whole = self.placement.axis, PartitionSpec()
        reset = None if isinstance(self.source, HostSource) else self.source.reset

        def start(key: jax.Array, settings: Any, first_obs: Any) -> TrainState:
            return chunk.start(agent, axis, key, settings, reset or first_obs)

        takes = (whole, whole, PartitionSpec(axis.name))
        return self.placement.compile(start, takes, partition(axis.name))

    def _compile_chunk(self, agent: Agent, by_device: Sequence[Groups]) -> Any:
        axis = self.placement.axis
        program = functools.partial(chunk.advance, agent, by_device, axis, self.updates_per_chunk)
        state = partition(axis.name)
        return self.placement.compile(program, (state,), (state, PartitionSpec()), donate_argnums=0)


def _outline(config: Config) -> dict[str, Any]:
    """All of a config that a compiled program depends on."""
    shapes = {name: x if x is None else np.shape(x) for name, x in config.traced().items()}
    return vars(config) | shapes | {"seed": None, "loss_coefs": None}


def _typed(key: Any) -> jax.Array:
    if getattr(key, "dtype", None) == jnp.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key)
    if not (hasattr(key, "dtype") and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)) or key.shape:
        raise ConfigError("train takes one key, such as jax.random.key(0); use jax.vmap for many")
    return key
