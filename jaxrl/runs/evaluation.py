"""Scores of a policy over fresh, whole episodes."""

import contextlib
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents import Agent
from jaxrl.agents.policy import Policy
from jaxrl.config import Config
from jaxrl.config.files import is_own
from jaxrl.envs.base import HostSource
from jaxrl.envs.lookup import Source, find_env
from jaxrl.errors import ConfigError
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.chunk import start_actors
from jaxrl.runners.collect import Act, Episodes, collect
from jaxrl.runners.host import env_seeds
from jaxrl.runners.state import Actors
from jaxrl.runners.stepwise import Stepwise
from jaxrl.runs import statistics
from jaxrl.spaces import EnvSpec

MAX_EPISODES = 1_000_000
MAX_EPISODE_STEPS = 200_000  # an environment without a time limit must not hang an evaluation
_STEPS_PER_CALL = 64


class Evaluation(NamedTuple):
    returns: np.ndarray  # unclipped, over all lives
    lengths: np.ndarray

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% bootstrap interval of the mean."""
        low, high = statistics.interval(self.returns, statistics.mean).tolist()
        return low, high


class Evaluator:
    """Each environment plays a fixed number of episodes: the first to end would be short ones."""

    def __init__(self, agent: Agent, source: Source, episodes: int, sample: bool = False) -> None:
        self._source = source
        count = min(episodes, 32 if isinstance(source, HostSource) else 256)
        self._quotas = [len(range(index, episodes, count)) for index in range(count)]
        acting = functools.partial(_acting, agent, sample)
        if isinstance(source, HostSource):
            # Each evaluation opens a pool, and a program that called it would serve no other.
            self._begin = jax.jit(functools.partial(start_actors, agent))
            self._play: Any = Stepwise(agent, _STEPS_PER_CALL, acting, _outcome)
        else:
            self._begin = jax.jit(functools.partial(start_actors, agent, start=source.reset))
            self._play = jax.jit(
                lambda learner, actors: _outcome(
                    *collect(agent, acting(learner), [source], actors, _STEPS_PER_CALL)
                )
            )

    def __call__(self, learner: Any, key: jax.Array) -> Evaluation:
        learner = jax.device_put(learner)  # once, not for every call
        # Folded, so that these environments differ from those of a run with the same seed.
        key, ids = jax.random.fold_in(key, 0xE7A1), jnp.arange(len(self._quotas))
        if not isinstance(self._source, HostSource):
            return self._score(self._play, learner, self._begin(key, ids))
        with contextlib.closing(self._source.open(env_seeds(key, len(ids)))) as pool:
            play = functools.partial(self._play, pool)
            return self._score(play, learner, self._begin(key, ids, pool.reset()))

    def _score(self, play: Any, learner: Any, actors: Actors) -> Evaluation:
        played: list[tuple[int, float, int]] = []
        left = list(self._quotas)
        while any(left):
            actors, found = play(learner, actors)
            ended, score, length = jax.device_get(found)
            for time, env in zip(*np.nonzero(ended), strict=True):
                if left[env]:
                    left[env] -= 1
                    played.append((env, score[time, env], length[time, env]))
            if length.max() > MAX_EPISODE_STEPS:
                raise ConfigError(
                    f"an episode of {self._source.name} passed {MAX_EPISODE_STEPS:,} steps; give "
                    "the environment a time limit"
                )
        _, returns, lengths = zip(*sorted(played, key=lambda game: game[0]), strict=True)
        return Evaluation(np.array(returns, float), np.array(lengths))


def source_of(policy: Policy) -> Source:
    """The environment that the policy was trained on."""
    config = policy.config
    for name, value in (
        ("env", config.env),
        *(("env_kwargs", x) for x in config.env_kwargs.values()),
    ):
        if is_own(value):
            raise ConfigError(f"this run used your own {value}; call load_policy(..., {name}=...)")
    source = find_env(config)
    found, trained = source.spec, policy.agent.spec
    if (found.observation.shape, found.action) != (trained.observation.shape, trained.action):
        raise ConfigError(f"{source.name} does not have the spaces that the policy was trained on")
    return source


def episodes_for(spec: EnvSpec, episodes: int | None) -> int:
    if episodes is None:
        return 30 if spec.atari else 100
    if not isinstance(episodes, int) or not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"episodes should be from 1 to {MAX_EPISODES:,}, got {episodes!r}")
    return episodes


def evaluate(
    policy: Policy, episodes: int | None = None, seed: int = 0, sample: bool = False
) -> Evaluation:
    """Play fresh, whole episodes (100, or 30 on Atari) with the best actions, or sampled ones."""
    episodes = episodes_for(policy.agent.spec, episodes)
    with jax.default_device(policy.device):
        evaluator = Evaluator(policy.agent, source_of(policy), episodes, sample)
        return evaluator(policy.learner, jax.random.key(Config.checked("seed", seed)))


def _acting(agent: Agent, sample: bool, learner: Any) -> Act:
    def act(obs: jax.Array, carry: Any, noise: Any) -> Any:
        return *agent.choose(learner, obs, carry, noise if sample else None), None

    return act


def _outcome(actors: Actors, trajectory: Trajectory, episodes: Episodes) -> tuple[Actors, Episodes]:
    return actors, episodes
