"""What `make_train` returns, whichever runner is behind it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxrl.config import Config
from jaxrl.config.base import GROUPS
from jaxrl.errors import ConfigError
from jaxrl.runners import faults, population
from jaxrl.runners.agent import contract, hparams
from jaxrl.runners.agent.hparams import Overrides
from jaxrl.runners.agent.policy import Policy
from jaxrl.runners.runner import Runner
from jaxrl.runners.state import TrainState
from jaxrl.runners.summary import Summary
from jaxrl.types import HParams


class TrainOutput(NamedTuple):
    state: TrainState
    metrics: dict[str, Any]  # one entry per log point


class Train:
    """Call it for a whole run, or use `init` and `step` for a loop of your own.

    Attributes:
        config: The config with every "auto" decided.
        agent: The `Agent` that it schedules.
        spec: The environment's `EnvSpec`.
        num_updates: Rollouts in the run.
        updates_per_chunk: Rollouts in each call of `step` but the last.
        num_chunks: Calls of `step` in the run, which is the number of log points.
    """

    def __init__(self, config: Config, runner: Runner) -> None:
        self.config, self.runner = config, runner
        self.source, self.placement = runner.source, runner.placement
        self.setup = runner.setup._replace(config=config)
        self.agent, self.spec = self.setup.agent, self.setup.spec
        self.num_updates = -(-config.total_steps // config.rollout_size)
        self.updates_per_chunk = runner.updates_per_chunk
        self.num_chunks = math.ceil(self.num_updates / self.updates_per_chunk)

    def __call__(self, key: jax.Array, overrides: Overrides = None) -> TrainOutput:
        """Train for `total_steps`. `overrides` replace numeric settings, and may be traced."""
        state = self.init(key, overrides, compile_step=True)
        if hparams.is_traced(state):
            return TrainOutput(*lax.scan(lambda s, _: self.step(s), state, length=self.num_chunks))
        history = []
        for _ in range(self.num_chunks):
            state, metrics = self.step(state)
            history.append(metrics)
        return TrainOutput(state, jax.tree.map(lambda *points: np.stack(points), *history))

    def init(
        self, key: jax.Array, overrides: Overrides = None, *, compile_step: bool = False
    ) -> TrainState:
        """The state before the first step. On a host environment, it opens the pools.

        With `compile_step`, `step` compiles meanwhile, which is sooner done than at its first call.
        """
        with self.placement.as_default():
            schedules = hparams.initial(self.config, overrides)
            return self.runner.init(_typed(key), schedules, compile_step)

    def step(self, state: TrainState) -> tuple[TrainState, dict[str, Any]]:
        """Advance by one chunk. `state` is donated: use the one that is returned.

        NaN or infinity raises `NonFiniteError`; under a transform it shows in `metrics["finite"]`.
        """
        with self.placement.as_default():
            state, summary = self.runner.step(state)
            metrics = self.metrics_of(summary)
            if self.config.devices > 1 and self.setup.is_users and not hparams.is_traced(state):
                contract.check_replicas(self.config.agent, state.learner)
            return state, metrics

    def hparams(self, state: TrainState) -> HParams:
        """The traced settings at the state's step. In a population, each has a value per member."""
        return population.current_hparams(state)

    def set_hparams(self, state: TrainState, changes: Mapping[str, Any]) -> TrainState:
        """The state with other values of some traced settings, from its next step on.

        Each change is a number or a schedule. For a population, it may also be an array with one
        of those for each member.
        """
        with self.placement.as_default():
            return population.set_hparams(self.config, state, changes)

    def copy_learner(self, state: TrainState, source: ArrayLike, target: ArrayLike) -> TrainState:
        """A population in which member `target` has the learner of member `source`.

        Both may be arrays of members. The target keeps its own settings, environments and replay.
        """
        return population.copy_learner(state, source, target)

    def policy(self, state: TrainState) -> Policy:
        """The policy of one run's state. It keeps its own copy of the parameters."""
        if state.step.low.ndim:
            raise ConfigError(
                "this state holds several runs; pick one with jax.tree.map(lambda x: x[0], state)"
            )
        device = self.placement.local_devices[0]
        return Policy(self.setup, state.learner, hparams.final(state.hparams), device)

    def metrics_of(self, summary: Summary) -> dict[str, Any]:
        """What `step` makes of the summary that a chunk's program gives."""
        traced = hparams.is_traced(summary)
        metrics = summary if traced else jax.device_get(summary)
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

    def variant(self, config: Config) -> "Train | None":
        """`config`'s training on these same programs, if only its start and numbers differ."""
        config = config.resolve(self.spec.traits, self.placement.platform)
        return Train(config, self.runner) if _outline(config) == _outline(self.config) else None


def _outline(config: Config) -> dict[str, Any]:
    """All of a config that a compiled program depends on."""
    shapes = {name: x if x is None else np.shape(x) for name, x in config.traced().items()}
    return vars(config) | shapes | dict.fromkeys(("seed", "init_from", "new_heads", *GROUPS))


def _typed(key: Any) -> jax.Array:
    if getattr(key, "dtype", None) == jnp.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key)
    if not (hasattr(key, "dtype") and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)) or key.shape:
        raise ConfigError("train takes one key, such as jax.random.key(0); use jax.vmap for many")
    return key
