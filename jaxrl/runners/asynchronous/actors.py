"""The programs of asynchronous actors. All actors of a run share them.

An actor starts a rollout from what the learner has `Published`.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxrl.counter import Counter
from jaxrl.envs.base import Pool
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.acting.environments import Groups
from jaxrl.runners.acting.rollout import Acting, Episodes, Rollout
from jaxrl.runners.acting.stepwise import Stepwise
from jaxrl.runners.agent.hparams import at_step
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.asynchronous.halves import Halves, Report
from jaxrl.runners.devices.placement import abstract
from jaxrl.runners.state import Actors, TrainState
from jaxrl.runners.summary import observe
from jaxrl.types import LearnerState, Metrics, PerEnv, Schedules, Tree


class Published(NamedTuple):
    learner: LearnerState
    hparams: Schedules
    step: Counter

    @classmethod
    def of(cls, setup: Setup, state: TrainState) -> "Published":
        return cls(setup.agent.for_acting(state.learner), state.hparams, state.step)


Given = tuple[Published, Tree]
"""What is published, and the actor's number."""

Own = tuple[Actors, PerEnv]
"""An actor's share of the state."""

Seen = tuple[Metrics, jax.Array]
"""What `observe` found in a rollout."""

Outcome = tuple[Actors, Trajectory, Seen]


def _acting(setup: Setup, given: Given) -> Acting:
    (learner, schedules, step), actor = given
    rank = actor / max(1, setup.config.num_actors - 1)
    return setup.acting(learner, setup.agent.actor_hparams(at_step(schedules, step), rank))


def _outcome(setup: Setup, actors: Actors, trajectory: Trajectory, episodes: Episodes) -> Outcome:
    return actors, trajectory, observe(setup.spec, trajectory, episodes)


class CompiledRollout:
    """One actor's rollout as a single program."""

    def __init__(self, setup: Setup, by_actor: Sequence[Groups]) -> None:
        envs, length = setup.environments(by_actor), setup.config.rollout_length

        def rollout(given: Given, actors: Actors) -> Outcome:
            collected = Rollout(envs, _acting(setup, given), actors, length).run(given[1])
            return _outcome(setup, *collected)

        self._program = jax.jit(rollout)

    def __call__(self, given: Given, actors: Actors) -> Outcome:
        return self._program(given, actors)

    def lower(self, given: Given, actors: Actors) -> list[jax.stages.Lowered]:
        return [self._program.lower(given, actors)]


class StepwiseRollout:
    """The same for gymnasium, which it steps in the actor's own thread.

    On the CPU, a callback would wait in one of XLA's threads, of which there is one per core. A few
    slow environments would then stop all the other actors, and the learner.
    """

    def __init__(self, programs: Stepwise, pools: Sequence[Sequence[Pool]]) -> None:
        self._programs, self._pools = programs, [pool for (pool,) in pools]

    def __call__(self, given: Given, actors: Actors) -> Outcome:
        return self._programs(self._pools[given[1]], given, actors)

    def lower(self, given: Given, actors: Actors) -> list[jax.stages.Lowered]:
        return self._programs.lower(self._pools[0], given, actors)


def stepwise_programs(setup: Setup) -> Stepwise:
    acting, outcome = functools.partial(_acting, setup), functools.partial(_outcome, setup)
    return Stepwise(setup, setup.config.rollout_length, acting, outcome)


class Turn:
    """A rollout and the actor's half of the update.

    With `whole` they are one program, which saves a call. Apart, only the rollout names a pool, so
    the update is found in the compilation cache.
    """

    def __init__(
        self, rollout: CompiledRollout | StepwiseRollout, halves: Halves, whole: bool
    ) -> None:
        self.rollout, self._update = rollout, jax.jit(functools.partial(_actor_update, halves))
        self._whole = jax.jit(self._in_parts) if whole else None

    def __call__(self, given: Given, own: Own) -> tuple[Own, Report, Seen]:
        return (self._whole or self._in_parts)(given, own)

    def lower(self, given: Given, own: Own) -> tuple[list[jax.stages.Lowered], Report]:
        """Its programs, and the shapes of a report."""
        if self._whole:
            whole = self._whole.lower(given, own)
            return [whole], whole.out_info[1]
        programs = self.rollout.lower(given, own[0])
        trajectory = abstract(programs[-1].out_info[1], own[0].obs.sharding)
        update = self._update.lower(given[0], own[1], trajectory)
        return [*programs, update], update.out_info[1]

    def _in_parts(self, given: Given, own: Own) -> tuple[Own, Report, Seen]:
        actors, trajectory, seen = self.rollout(given, own[0])
        per_env, report = self._update(given[0], own[1], trajectory)
        return (actors, per_env), report, seen


def _actor_update(
    halves: Halves, published: Published, per_env: PerEnv, trajectory: Trajectory
) -> tuple[PerEnv, Report]:
    learner, schedules, step = published
    return halves.actor_update(learner, per_env, at_step(schedules, step), trajectory)
