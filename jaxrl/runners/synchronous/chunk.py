"""One device's program: advance a run by a chunk of updates."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec

from jaxrl.agents import ReplayUpdate
from jaxrl.agents.agent import Updated
from jaxrl.axis import Axis
from jaxrl.envs.host import HostEnvs
from jaxrl.runners import faults
from jaxrl.runners.acting.environments import Environments
from jaxrl.runners.acting.rollout import Collected, Rollout
from jaxrl.runners.agent.hparams import at_step, logged
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.summary import Summary, observe, summarize
from jaxrl.types import Metrics, Tree

# A wait for the host costs little if it is no more frequent than this.
STEPS_PER_WAIT = 32

Iterated = tuple[TrainState, tuple[Metrics, Metrics], jax.Array]
"""The next state, the update's metrics with the episodes' totals, and any faults."""


def iterate(setup: Setup, envs: Environments, axis: Axis, state: TrainState) -> Iterated:
    """Collect one rollout and learn from it."""
    update = setup.agent.update
    if not (isinstance(update, ReplayUpdate) and isinstance(envs.by_owner[0][0], HostEnvs)):
        return learn(setup, axis, state, collect(setup, envs, axis, state))

    hparams, rollout = at_step(state.hparams, state.step), _rollout(setup, envs, state)
    token, pending = rollout.start(axis.index)
    # The barriers keep the gradient steps between the send and the receive.
    token, learner = lax.optimization_barrier((token, state.learner))
    learner, per_env, metrics = update.learn(learner, state.per_env, hparams, axis)
    token, learner = lax.optimization_barrier((token, learner))
    # Replay is copied unless its writes wait for its reads, and the CPU ignores barriers. So all
    # that is written depends on the loss, in a way that no sound run notices.
    diverged = jnp.isnan(metrics["loss"])
    pending = [x._replace(action=jnp.where(diverged, 0, x.action)) for x in pending]
    collected = rollout.complete(axis.index, token | diverged, pending)
    learner, per_env = update.store(learner, per_env, hparams, collected[1], axis, 0)
    return _next(setup, state, collected, (learner, per_env, metrics))


def collect(setup: Setup, envs: Environments, axis: Axis, state: TrainState) -> Collected:
    return _rollout(setup, envs, state).run(axis.index)


def learn(setup: Setup, axis: Axis, state: TrainState, collected: Collected) -> Iterated:
    hparams = at_step(state.hparams, state.step)
    updated = setup.agent.update(state.learner, state.per_env, hparams, collected[1], axis)
    return _next(setup, state, collected, updated)


def _rollout(setup: Setup, envs: Environments, state: TrainState) -> Rollout:
    acting = setup.acting(state.learner, at_step(state.hparams, state.step))
    return Rollout(envs, acting, state.actors, setup.config.rollout_length)


def _next(setup: Setup, state: TrainState, collected: Collected, updated: Updated) -> Iterated:
    (actors, trajectory, episodes), (learner, per_env, metrics) = collected, updated
    totals, found = observe(setup.spec, trajectory, episodes)
    found |= faults.found_in((), (), metrics["loss"], ())
    metrics = metrics | logged(setup.config, at_step(state.hparams, state.step))
    step = state.step.plus(setup.config.rollout_size)
    state = state.replace(step=step, learner=learner, per_env=per_env, actors=actors)
    return state, (metrics, totals), found


def advance(
    setup: Setup, envs: Environments, axis: Axis, period: int, state: TrainState, updates: jax.Array
) -> tuple[TrainState, Summary]:
    """Run `updates` updates, which are at most `period`, and summarize them."""
    # Jitted so that finding the metrics' shapes and building the loop share one trace.
    once = jax.jit(functools.partial(iterate, setup, envs, axis), inline=True)
    zeros = jax.tree.map(jnp.zeros_like, once.eval_shape(state)[1])

    def body(update: jax.Array, carry: Tree) -> Tree:
        state, sums, found = once(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], sums), faults.note(carry[2], update, found)

    begun, clean = state.step, jnp.full(len(faults.CAUSES), faults.NONE, jnp.int32)
    # Blocks save waits, but compile more slowly.
    block = period if setup.config.rollout_length <= STEPS_PER_WAIT else 1
    with jax.named_scope("updates"):
        done = setup.loops.in_blocks(block, period, updates, body, (state, zeros, clean))
    state, (sums, totals), first = done
    means = jax.tree.map(lambda x: x / updates, sums)
    last, summary = summarize(setup.config, axis, state, begun, updates, means, totals, first)
    return state.replace(last_episodes=last), summary


class WholeChunk:
    """`advance` as one program over all devices."""

    def __init__(self, setup: Setup, envs: Environments, placement: Placement, period: int) -> None:
        program = functools.partial(advance, setup, envs, placement.axis, period)
        parts = partition(placement.axis.name), PartitionSpec()
        self._program = placement.compile(program, parts, parts, donate_argnums=0)
        self._placement = placement

    def __call__(self, state: TrainState, updates: jax.Array) -> tuple[TrainState, Summary]:
        return self._program(state, updates)

    def lower(self, state: TrainState) -> list[jax.stages.Lowered]:
        updates = self._placement.as_results(jax.ShapeDtypeStruct((), jnp.int32), PartitionSpec())
        return [self._program.lower(state, updates)]
