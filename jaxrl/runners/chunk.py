"""One device's program: start a run, and advance it by a chunk of updates."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl import keys
from jaxrl.agents.base import Agent, Metrics
from jaxrl.axis import Axis
from jaxrl.config import Config
from jaxrl.counter import Counter
from jaxrl.envs.host import Ending, HostEnvs
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners import faults
from jaxrl.runners.collect import Episodes, Groups, Rollout, on_own
from jaxrl.runners.hyper import at_step, initial, logged
from jaxrl.runners.state import Actors, TrainState
from jaxrl.spaces import EnvSpec

_EPISODE_METRICS = ("episode_return", "episode_length")
# A wait for the host costs little if it comes this rarely, and blocks take longer to compile.
_STEPS_PER_WAIT = 32


def start_actors(agent: Agent, key: jax.Array, ids: jax.Array, start: Any) -> Actors:
    """Actors for the environments with these global ids.

    `start` is a compiled environment's `reset`, or the first observations of host environments.
    """
    pairs = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(key, index)))(ids)
    obs, env = start(pairs[:, 0]) if callable(start) else (start, Ending.none(len(ids)))
    zeros = jnp.zeros(len(ids), jnp.int32)
    streams, carry = jax.vmap(keys.stream)(pairs[:, 1]), agent.initial_carry(len(ids))
    return Actors(obs, env, streams, zeros.astype(jnp.float32), zeros, carry)


def start(agent: Agent, axis: Axis, key: jax.Array, hyper: Any, first: Any) -> TrainState:
    agent.config.check_devices(axis.size)
    words, hyper = axis.first((keys.stream(key), hyper))
    _, (agent_key, env_key) = keys.advance(words, 2)
    count = agent.config.num_envs // axis.size
    step = Counter.of(0)
    learner, memory = agent.init(agent_key, at_step(hyper, step), count)
    actors = start_actors(agent, env_key, axis.index * count + jnp.arange(count), first)
    memory = agent.begin(memory, actors.obs)
    last = {name: jnp.float32(0) for name in _EPISODE_METRICS}
    return TrainState(step, hyper, learner, memory, actors, last)


def blank_learner(agent: Agent) -> Any:
    """The shapes and types of an agent's learner."""

    def learner() -> Any:
        hyper = at_step(initial(agent.config, None), Counter.of(0))
        return agent.init(jax.random.key(0), hyper, 1)[0]

    return jax.eval_shape(learner)


def restart(agent: Agent, state: TrainState, obs: jax.Array) -> TrainState:
    """Drop the episodes in progress, and go on from the first observations of new host pools."""
    actors = jax.tree.map(jnp.zeros_like, state.actors)._replace(obs=obs, key=state.actors.key)
    return state.replace(actors=actors, memory=agent.begin(state.memory, obs))


def observe(spec: EnvSpec, trajectory: Trajectory, episodes: Episodes) -> tuple[Metrics, jax.Array]:
    """The totals of the episodes that ended in a rollout, and any faults in it."""
    totals = {
        "episodes": episodes.ended.sum(dtype=jnp.int32),
        "episode_return": jnp.where(episodes.ended, episodes.score, 0).sum(),
        "episode_length": jnp.where(episodes.ended, episodes.length, 0).sum(dtype=jnp.float32),
    }
    stored = (trajectory.obs, trajectory.final_obs, trajectory.last_obs)
    observations = jax.tree.map(spec.observation.unpack, stored)
    return totals, faults.found_in(observations, trajectory.reward, (), ())


def iterate(
    agent: Agent, by_device: Sequence[Groups], axis: Axis, state: TrainState
) -> tuple[TrainState, Any, jax.Array]:
    """Collect one rollout and learn from it. Also returns metrics, episode totals and faults.

    `by_device` has the environments of each device of this process, or one entry for them all.
    """
    hyper = at_step(state.hyper, state.step)
    learner, memory, rehearsed = state.learner, state.memory, Metrics()
    act, length = functools.partial(agent.act, learner, hyper), agent.config.rollout_length
    rollout = Rollout(agent, act, by_device[0], state.actors, length)
    # Learning stays outside of this: devices in different branches would not meet.
    stepping = functools.partial(on_own, by_device, axis.index)

    if overlap := agent.off_policy and isinstance(by_device[0][0], HostEnvs):
        token, flights = stepping(rollout.start)
        # The barriers keep the gradient steps between the send and the receive.
        token, learner = lax.optimization_barrier((token, learner))
        learner, memory, rehearsed = agent.rehearse(learner, memory, hyper, axis)
        token, learner = lax.optimization_barrier((token, learner))
        # Replay is copied unless its writes wait for its reads, and the CPU ignores barriers. So
        # all that is written depends on the loss, in a way that no sound run notices.
        diverged = jnp.isnan(rehearsed["loss"])
        flights = [x._replace(action=jnp.where(diverged, 0, x.action)) for x in flights]
        stepped = stepping(rollout.complete, token | diverged, flights)
    else:
        stepped = stepping(rollout.run)
    actors, trajectory, episodes = rollout.finish(*stepped)
    totals, found = observe(agent.spec, trajectory, episodes)
    learner, memory, metrics = agent.update(learner, memory, hyper, trajectory, axis)
    if agent.off_policy and not overlap:
        learner, memory, rehearsed = agent.rehearse(learner, memory, hyper, axis)
    step = state.step.plus(agent.config.rollout_size)
    state = state.replace(step=step, learner=learner, memory=memory, actors=actors)
    metrics |= rehearsed | logged(hyper)
    return state, (metrics, totals), found | faults.found_in((), (), metrics["loss"], ())


def updates_due(config: Config, period: int, step: Counter) -> jax.Array:
    """`period`, or as many as are left before `total_steps`."""
    left = step.until(config.total_steps)
    last = jnp.minimum((left - 1) // config.rollout_size + 1, period)
    return jnp.where(left > 0, last, period).astype(jnp.int32)


def advance(
    agent: Agent, by_device: Sequence[Groups], axis: Axis, period: int, state: TrainState
) -> tuple[TrainState, Metrics]:
    """Run the updates that are due, and summarize them."""
    updates = updates_due(agent.config, period, state.step)

    # Jitted so that finding the metrics' shapes and building the loop share one trace.
    once = jax.jit(functools.partial(iterate, agent, by_device, axis), inline=True)
    zeros = jax.tree.map(jnp.zeros_like, once.eval_shape(state)[1])

    def body(update: jax.Array, carry: Any) -> Any:
        state, sums, found = once(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], sums), faults.note(carry[2], update, found)

    begun, clean = state.step, jnp.full(len(faults.CAUSES), faults.NONE, jnp.int32)
    block = period if agent.config.rollout_length < _STEPS_PER_WAIT else 1
    with jax.named_scope("updates"):
        done = agent.loops.in_blocks(block, updates, body, (state, zeros, clean))
    state, (metrics, totals), first = done
    metrics = jax.tree.map(lambda x: x / updates, metrics)
    last, metrics = summarize(agent, axis, state, begun, updates, metrics, totals, first)
    return state.replace(last_episodes=last), metrics


def summarize(
    agent: Agent,
    axis: Axis,
    state: TrainState,
    begun: Counter,
    updates: Any,
    metrics: Metrics,
    totals: Metrics,
    first: jax.Array,
) -> tuple[Metrics, Any]:
    """The state's `last_episodes` and the metrics, after a chunk that began at step `begun`.

    "known" says which metrics have a value. A NaN in their place would trip `jax_debug_nans`.
    """
    first = faults.note(first, updates - 1, faults.found_in((), (), (), state.learner))
    (metrics, known), totals = agent.averaged(axis.mean(metrics)), axis.sum(totals)
    count = totals["episodes"]
    last = {
        name: jnp.where(count > 0, totals[name] / jnp.maximum(count, 1), state.last_episodes[name])
        for name in _EPISODE_METRICS
    }
    known |= dict.fromkeys(last, last["episode_length"] > 0)
    ending: dict[str, Any] = {"step": state.step, "known": known}
    ending["faults"] = axis.min(first), begun
    return last, metrics | last | {"episodes": count} | ending
