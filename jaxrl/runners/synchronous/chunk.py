"""One device's program: advance a run by a chunk of updates."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec

from jaxrl.agents import ReplayUpdate
from jaxrl.axis import Axis
from jaxrl.envs.host import HostEnvs
from jaxrl.runners import faults
from jaxrl.runners.acting.environments import Environments
from jaxrl.runners.acting.rollout import Rollout
from jaxrl.runners.agent.hparams import at_step, logged
from jaxrl.runners.agent.setup import Setup
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.summary import Summary, observe, summarize
from jaxrl.types import Metrics, Tree

# A wait for the host costs little if it is rarer than this, and blocks compile more slowly.
_STEPS_PER_WAIT = 32


def iterate(
    setup: Setup, envs: Environments, axis: Axis, state: TrainState
) -> tuple[TrainState, tuple[Metrics, Metrics], jax.Array]:
    """Collect one rollout and learn from it. Also returns metrics, episode totals and faults."""
    config, update, hparams = setup.config, setup.agent.update, at_step(state.hparams, state.step)
    learner, per_env = state.learner, state.per_env
    rollout = Rollout(envs, setup.acting(learner, hparams), state.actors, config.rollout_length)

    if isinstance(update, ReplayUpdate) and isinstance(envs.by_owner[0][0], HostEnvs):
        token, pending = rollout.start(axis.index)
        # The barriers keep the gradient steps between the send and the receive.
        token, learner = lax.optimization_barrier((token, learner))
        learner, per_env, metrics = update.learn(learner, per_env, hparams, axis)
        token, learner = lax.optimization_barrier((token, learner))
        # Replay is copied unless its writes wait for its reads, and the CPU ignores barriers. So
        # all that is written depends on the loss, in a way that no sound run notices.
        diverged = jnp.isnan(metrics["loss"])
        pending = [x._replace(action=jnp.where(diverged, 0, x.action)) for x in pending]
        actors, trajectory, episodes = rollout.complete(axis.index, token | diverged, pending)
        learner, per_env = update.store(learner, per_env, hparams, trajectory, axis, 0)
    else:
        actors, trajectory, episodes = rollout.run(axis.index)
        learner, per_env, metrics = update(learner, per_env, hparams, trajectory, axis)

    totals, found = observe(setup.spec, trajectory, episodes)
    step = state.step.plus(config.rollout_size)
    state = state.replace(step=step, learner=learner, per_env=per_env, actors=actors)
    found |= faults.found_in((), (), metrics["loss"], ())
    return state, (metrics | logged(config, hparams), totals), found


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
    block = period if setup.config.rollout_length <= _STEPS_PER_WAIT else 1
    with jax.named_scope("updates"):
        done = setup.loops.in_blocks(block, period, updates, body, (state, zeros, clean))
    state, (sums, totals), first = done
    means = jax.tree.map(lambda x: x / updates, sums)
    last, summary = summarize(setup.config, axis, state, begun, updates, means, totals, first)
    return state.replace(last_episodes=last), summary


def compile_chunk(setup: Setup, envs: Environments, placement: Placement, period: int) -> Any:
    """`advance` as a program over all devices: (state, updates) -> state, summary."""
    program = functools.partial(advance, setup, envs, placement.axis, period)
    parts = partition(placement.axis.name), PartitionSpec()
    return placement.compile(program, parts, parts, donate_argnums=0)


def lower_chunk(program: Any, placement: Placement, state: TrainState) -> jax.stages.Lowered:
    updates = placement.as_results(jax.ShapeDtypeStruct((), jnp.int32), PartitionSpec())
    return program.lower(state.replace(host=None), updates)
