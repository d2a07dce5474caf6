"""The programs of asynchronous actors. All actors of a run share them.

An actor starts a rollout from what the learner has `published`: its (learner, hyper, step).
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax

from jaxrl.agents.base import Agent
from jaxrl.envs.base import Pool
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.chunk import observe
from jaxrl.runners.collect import Act, Episodes, Groups, Rollout, on_own
from jaxrl.runners.hyper import at_step
from jaxrl.runners.state import Actors
from jaxrl.runners.stepwise import Stepwise


def _acting(agent: Agent, given: Any) -> Act:
    (learner, hyper, step), actor = given
    rank = actor / max(1, agent.config.num_actors - 1)
    return functools.partial(agent.act, learner, agent.for_actor(at_step(hyper, step), rank))


def _outcome(agent: Agent, actors: Actors, trajectory: Trajectory, episodes: Episodes) -> Any:
    return actors, trajectory, observe(agent.spec, trajectory, episodes)


class CompiledPlay:
    """(published, actor), actors -> the next actors, the trajectory and what `observe` found."""

    def __init__(self, agent: Agent, by_actor: Sequence[Groups]) -> None:
        def play(given: Any, actors: Actors) -> Any:
            act, length = _acting(agent, given), agent.config.rollout_length
            rollout = Rollout(agent, act, by_actor[0], actors, length)
            return _outcome(agent, *rollout.finish(*on_own(by_actor, given[1], rollout.run)))

        self._program = jax.jit(play)

    def __call__(self, given: Any, actors: Actors) -> Any:
        return self._program(given, actors)

    def lower(self, given: Any, actors: Actors) -> list[jax.stages.Lowered]:
        return [self._program.lower(given, actors)]


class StepwisePlay:
    """The same for gymnasium, which it steps in the actor's own thread.

    On the CPU, a callback would wait in one of XLA's threads, of which there is one per core. A few
    slow environments would then stop all the other actors, and the learner.
    """

    def __init__(self, programs: Stepwise, pools: Sequence[Sequence[Pool]]) -> None:
        self._programs, self._pools = programs, [pool for (pool,) in pools]

    def __call__(self, given: Any, actors: Actors) -> Any:
        return self._programs(self._pools[given[1]], given, actors)

    def lower(self, given: Any, actors: Actors) -> list[jax.stages.Lowered]:
        return self._programs.lower(self._pools[0], given, actors)


def stepwise_programs(agent: Agent) -> Stepwise:
    acting, outcome = (functools.partial(x, agent) for x in (_acting, _outcome))
    return Stepwise(agent, agent.config.rollout_length, acting, outcome)


def compiled_report(agent: Agent) -> Any:
    """(published, memory, trajectory) -> the next memory and the report."""

    def report(published: Any, memory: Any, trajectory: Any) -> Any:
        learner, hyper, step = published
        return agent.report(learner, memory, at_step(hyper, step), trajectory)

    return jax.jit(report)
