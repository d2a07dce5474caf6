"""Scores of a policy over fresh, whole episodes."""

import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.config import Config
from jaxrl.config.files import is_own
from jaxrl.envs.base import HostSource
from jaxrl.envs.lookup import Source, find_env
from jaxrl.errors import ConfigError
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.acting.environments import start_actors
from jaxrl.runners.acting.pools import env_seeds
from jaxrl.runners.acting.rollout import Acting, Episodes, Rollout
from jaxrl.runners.acting.stepwise import Stepwise
from jaxrl.runners.agent.policy import Policy
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.state import Actors
from jaxrl.runs import statistics
from jaxrl.spaces import EnvSpec
from jaxrl.types import HParams, LearnerState, Tree

MAX_EPISODES = 1_000_000
_LEAST_CUT, _LATEST_CUT = 10_000, 200_000  # an endless episode must not hang an evaluation
_STEPS_PER_CALL = 64


class Evaluation(NamedTuple):
    returns: np.ndarray  # unclipped, over all lives
    lengths: np.ndarray
    cut: np.ndarray  # which episodes had not ended at `eval_max_steps`, and count as far as that
    info: dict[str, np.ndarray]  # the entries in `info_metrics`; NaN for an episode that was cut

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def mean_info(self) -> dict[str, float]:
        """The mean of each entry of `info`, over the episodes that ended."""
        count = int((~self.cut).sum()) or math.nan
        return {name: float(x[~self.cut].sum()) / count for name, x in self.info.items()}

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% bootstrap interval of the mean."""
        low, high = statistics.interval(self.returns, statistics.mean).tolist()
        return low, high

    @property
    def cut_note(self) -> str:
        """What to tell the user if episodes were cut; otherwise empty."""
        if not self.cut.any():
            return ""
        return (
            f"{self.cut.sum()} of {len(self.cut)} episodes had not ended after "
            f"{self.lengths.max():,} steps (eval_max_steps), and were cut there"
        )


class Interrupted(Exception):
    """An evaluation was asked to stop."""


class Evaluator:
    """Each environment plays a fixed number of episodes: the first to end would be short ones."""

    def __init__(
        self,
        setup: Setup,
        source: Source,
        episodes: int,
        sample: bool = False,
        max_steps: int | None = None,
    ) -> None:
        self._source = source
        own = source.time_limit or math.inf
        usual = max(own, _LEAST_CUT) if own <= _LATEST_CUT else _LEAST_CUT
        self._max_steps = max_steps or setup.config.eval_max_steps or usual
        count = min(episodes, 32 if isinstance(source, HostSource) else 256)
        self._quotas = [len(range(index, episodes, count)) for index in range(count)]
        carry = functools.partial(setup.agent.initial_carry, count)

        def acting(given: tuple[LearnerState, HParams]) -> Acting:
            return setup.acting(*given, explore=sample)

        def begin(key: jax.Array, given: Tree) -> Actors:
            """`given` is the first observations on the host, and otherwise the settings."""
            start = given
            if not isinstance(source, HostSource):
                start = functools.partial(source.reset, hparams=given)
            return start_actors(key, jnp.arange(count), start, carry())

        self._begin = jax.jit(begin)
        if isinstance(source, HostSource):
            # Each evaluation opens a pool, and a program that called it would serve no other.
            self._rollout: Any = Stepwise(setup, _STEPS_PER_CALL, acting, _outcome)
        else:
            envs = setup.environments([[source]])
            self._rollout = jax.jit(
                lambda given, actors: _outcome(
                    *Rollout(envs, acting(given), actors, _STEPS_PER_CALL).run(jnp.int32(0))
                )
            )

    def __call__(
        self,
        learner: LearnerState,
        hparams: HParams,
        key: jax.Array,
        stop: Callable[[], object] = lambda: False,
    ) -> Evaluation:
        """Raises `Interrupted` as soon as `stop()` is true."""
        given = jax.device_put((learner, hparams))  # once, not for every call
        played: list[list[Episodes]] = [[] for _ in self._quotas]
        # An environment cannot be made to end its episode, so after a cut new ones play the rest.
        for attempt in itertools.count():
            left = np.array(self._quotas) - list(map(len, played))
            if not left.any():
                break
            # Folded, so that these environments differ from those of a run with the same seed.
            with self._fresh(given, jax.random.fold_in(key, 0xE7A1 + attempt)) as stretches:
                while left.any():
                    if stop():
                        raise Interrupted
                    stretch = next(stretches)
                    over = stretch.ended | (stretch.length >= self._max_steps)
                    for time, env in zip(*np.nonzero(over & (left > 0)), strict=True):
                        if left[env]:
                            played[env].append(jax.tree.map(itemgetter((time, env)), stretch))
                            left[env] = left[env] - 1 if stretch.ended[time, env] else 0
        ended, score, length, info = jax.tree.map(lambda *x: np.array(x), *itertools.chain(*played))
        info = {name: np.where(ended, x, np.nan) for name, x in info.items()}
        return Evaluation(score.astype(float), length, ~ended, info)

    @contextlib.contextmanager
    def _fresh(self, given: Tree, key: jax.Array) -> Iterator[Iterator[Episodes]]:
        """Fresh environments, as an endless series of what each stretch of steps gave."""

        def stretches(rollout: Callable[..., Tree], actors: Actors) -> Iterator[Episodes]:
            while True:
                actors, found = rollout(given, actors)
                yield jax.device_get(found)

        if not isinstance(self._source, HostSource):
            yield stretches(self._rollout, self._begin(key, given[1]))
            return
        with contextlib.closing(self._source.open(env_seeds(key, len(self._quotas)))) as pool:
            yield stretches(functools.partial(self._rollout, pool), self._begin(key, pool.reset()))


def same_spaces(one: EnvSpec, other: EnvSpec) -> bool:
    return (one.observation.shape, one.action) == (other.observation.shape, other.action)


def source_of(policy: Policy, info_metrics: Sequence[str] = ()) -> Source:
    """The environment that the policy was trained on."""
    config = policy.config.replace(info_metrics=info_metrics)
    for name, value in (
        ("env", config.env),
        ("randomize", config.randomize),
        *(("env_kwargs", x) for x in config.env_kwargs.values()),
    ):
        if is_own(value):
            raise ConfigError(f"this run used your own {value}; call load_policy(..., {name}=...)")
    source = find_env(config)
    if not same_spaces(source.spec, policy.spec):
        raise ConfigError(f"{source.name} does not have the spaces that the policy was trained on")
    return source


def episodes_for(spec: EnvSpec, episodes: int | None) -> int:
    if episodes is None:
        return 30 if spec.atari else 100
    if not isinstance(episodes, int) or not 1 <= episodes <= MAX_EPISODES:
        raise ConfigError(f"episodes should be from 1 to {MAX_EPISODES:,}, got {episodes!r}")
    return episodes


def evaluate(
    policy: Policy,
    episodes: int | None = None,
    seed: int = 0,
    sample: bool = False,
    max_steps: int | None = None,
    info_metrics: Sequence[str] | None = None,
) -> Evaluation:
    """Play fresh, whole episodes (100, or 30 on Atari) with the best actions, or sampled ones.

    `max_steps` takes the place of the config's `eval_max_steps`, and `info_metrics` of its own.
    """
    max_steps = Config.checked("eval_max_steps", max_steps)
    episodes = episodes_for(policy.spec, episodes)
    with jax.default_device(policy.device):
        key = jax.random.key(Config.checked("seed", seed))
        names = policy.config.info_metrics if info_metrics is None else info_metrics
        evaluator = Evaluator(policy.setup, source_of(policy, names), episodes, sample, max_steps)
        result = evaluator(policy.learner, policy.hparams, key)
    if result.cut_note:
        warnings.warn(result.cut_note, stacklevel=2)
    return result


def _outcome(actors: Actors, trajectory: Trajectory, episodes: Episodes) -> tuple[Actors, Episodes]:
    return actors, episodes
