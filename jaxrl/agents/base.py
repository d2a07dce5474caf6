"""What a runner needs from an agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.normalize import RunningStats, Summary, summarize
from jaxrl.axis import Axis
from jaxrl.errors import ConfigError
from jaxrl.loops import Loops
from jaxrl.networks.encoding import encode, tracked
from jaxrl.networks.torsos import make_torso
from jaxrl.replay.trajectory import Trajectory
from jaxrl.spaces import EnvSpec

Hyper = dict[str, Any]
"""The traced settings by name, each at its value for the current step, or None if it is off."""

Metrics = dict[str, jax.Array]


def weighted_sums(per_sample: Metrics, weights: Any) -> Metrics:
    """Each metric summed over its samples, all in one kernel."""
    sums = (jnp.stack(list(per_sample.values()), dtype=jnp.float32) * weights[None]).sum(-1)
    return dict(zip(per_sample, sums, strict=True))


class Report(NamedTuple):
    """What an asynchronous actor sends to the learner."""

    notes: Any  # goes whole to each of the learner's devices
    trajectory: Any  # is split between them
    actor: Any = None  # the runner fills in who sent it,
    usable: Any = None  # and whether it is recent enough


class Agent(ABC):
    """Pure functions over two pytrees.

    The *learner* is equal on every device: parameters, optimizer, normalizers. Its
    `for_acting()` keeps only what a policy needs. The *memory* has one row per environment, and
    lives on that environment's device.
    """

    off_policy = False  # whether it has a `rehearse`
    sends_gradients = False  # its actors report no trajectory, and wait for the update
    host_frames: np.ndarray | None = None  # memory that `attached` has put on the host

    def __init__(self, config: Any, spec: EnvSpec, platform: str) -> None:
        self.config = config
        self.spec = spec
        self.loops = Loops(accelerated=platform != "cpu")
        self.torso = make_torso(config, spec.observation, platform)
        if config.normalize_obs and spec.observation.leaves and not spec.numbers:
            raise ConfigError("normalize_obs has no effect: no leaf of the observation is numbers")

    @abstractmethod
    def init(self, key: jax.Array, hyper: Hyper, num_envs: int) -> tuple[Any, Any]:
        """The learner, and the memory of `num_envs` environments."""

    @abstractmethod
    def begin(self, memory: Any, obs: jax.Array) -> Any:
        """The memory once every environment has started afresh at `obs`."""

    @abstractmethod
    def noise(self, key: jax.Array, steps: int) -> Any:
        """The randomness that `act` needs for `steps` steps of one environment."""

    def initial_carry(self, count: int) -> jax.Array | None:
        """What a recurrent network remembers at an episode's start: zeros. Otherwise None."""
        return None

    @abstractmethod
    def act(self, learner: Any, hyper: Hyper, obs: jax.Array, carry: Any, noise: Any) -> Any:
        """Exploring actions for a batch, the next carry, and extras to keep for `update`."""

    @abstractmethod
    def choose(self, learner: Any, obs: jax.Array, carry: Any, noise: Any) -> tuple[Any, Any]:
        """The trained policy's actions, its best if `noise` is None, and the next carry."""

    @abstractmethod
    def value(self, learner: Any, obs: jax.Array, carry: Any) -> jax.Array:
        """The expected discounted return, in training-reward units."""

    @abstractmethod
    def update(
        self, learner: Any, memory: Any, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> tuple[Any, Any, Metrics]:
        """Learn from one rollout. The runner averages the metrics over replicas."""

    def rehearse(
        self, learner: Any, memory: Any, hyper: Hyper, axis: Axis
    ) -> tuple[Any, Any, Metrics]:
        """Learn from memory alone, once per rollout. Host environments step meanwhile."""
        raise NotImplementedError

    def for_actor(self, hyper: Hyper, rank: jax.Array) -> Hyper:
        """The settings of one asynchronous actor; `rank` runs from 0 to 1 over the actors."""
        return hyper

    def report(
        self, learner: Any, memory: Any, hyper: Hyper, trajectory: Trajectory
    ) -> tuple[Any, Report]:
        """An asynchronous actor's half of `update`. An off-policy agent gets no memory here."""
        raise NotImplementedError

    def receive(
        self, learner: Any, memory: Any, hyper: Hyper, reports: Sequence[Report], axis: Axis
    ) -> tuple[Any, Any, Metrics]:
        """The learner's half. Only an off-policy agent gets its memory here."""
        raise NotImplementedError

    def practise(
        self, learner: Any, memory: Any, hyper: Hyper, trajectory: Trajectory, axis: Axis
    ) -> Any:
        """The learner after one rollout's gradient steps, with the memory left alone; to time."""
        return self.update(learner, memory, hyper, trajectory, axis)[0]

    def describe(self) -> list[str]:
        """How it learns from a rollout, for a run's first lines."""
        return []

    def averaged(self, means: Metrics) -> tuple[Metrics, Metrics]:
        """From the means of its metrics over a chunk: those to report, and for each that may
        have no value yet, whether it has one.
        """
        return means, {}

    def replay_bytes(self) -> int:
        """Over all devices."""
        return 0

    def attached(self, axis: Axis) -> Self:
        """This agent, with any host memory that one run of it needs."""
        return self

    def training_reward(self, trajectory: Trajectory) -> jax.Array:
        reward = jnp.where(trajectory.valid, trajectory.reward, 0)
        return jnp.sign(reward) if self.config.clip_rewards else reward

    def encode(self, learner: Any, obs: jax.Array) -> Any:
        """A batch of stored observations as the network sees it."""
        return encode(self.spec, obs, learner.obs_stats and learner.obs_stats.standardize)

    def initial_obs_stats(self) -> RunningStats | None:
        if not self.config.normalize_obs:
            return None
        return RunningStats.create(tracked(self.spec, self.blank_obs()).shape[1:])

    def summarize_obs(self, learner: Any, trajectory: Trajectory, axis: Axis) -> Summary | None:
        if learner.obs_stats is None:
            return None
        return summarize(tracked(self.spec, trajectory.obs), trajectory.valid, axis)

    def blank_obs(self) -> jax.Array:
        """A batch of one observation, to initialize networks with."""
        return jnp.zeros((1, *self.spec.observation.shape), self.spec.observation.dtype)
