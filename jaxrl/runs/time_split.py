"""How a rollout's time divides between acting, environments and learning.

The three run in one compiled program, where no clock can see between them. So acting and learning
are compiled and timed alone, on the final state, and the environments are what remains. Time in
which environments step behind the agent's work therefore counts as the agent's.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.hyper import at_step
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.train import Train


def time_split(
    train: Train, state: TrainState, seconds_per_update: float, budget: float
) -> dict[str, float]:
    """Shares of the time that sum to 1, from about `budget` seconds' worth of updates.

    Leaves `state` and the environments as they are.
    """
    agent, placement, length = train.agent, train.placement, train.config.rollout_length
    agent, state = state.host.agent if state.host else agent, state.replace(host=None)
    whole, layout = partition(placement.axis.name), Trajectory.layout(placement.axis.name)

    def act(state: TrainState, repeats: jax.Array) -> Trajectory:
        hyper, first = at_step(state.hyper, state.step), state.actors.obs
        keys = jax.random.split(jax.random.key(0), len(first))
        noise = jax.vmap(lambda key: agent.noise(key, length), out_axes=1)(keys)

        def one(place: Any, noise: Any) -> Any:
            obs, carry = place
            action, after, extras = agent.act(state.learner, hyper, obs, carry, noise)
            # Depending on the action keeps the network from being hoisted out of the loop.
            following = jnp.where(action.sum() == -1, 0, obs).astype(obs.dtype)
            return (following, after), (obs, carry, action, extras)

        def rollout(place: Any) -> Any:
            return lax.scan(one, place, noise)

        start = first, state.actors.carry
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(rollout, start)[1])
        last, steps = lax.fori_loop(0, repeats, lambda _, x: rollout(x[0]), (start, blank))
        obs, carry, action, extras = steps
        no = jnp.zeros((length, len(first)), bool)
        reward = no.astype(jnp.float32)
        return Trajectory(
            obs, action, extras, reward, no, no, ~no, None, last[0], None, carry, last[1]
        )

    def learn(state: TrainState, trajectory: Trajectory, repeats: jax.Array) -> Any:
        hyper = at_step(state.hyper, state.step)

        def one(_: jax.Array, learner: Any) -> Any:
            return agent.practise(learner, state.memory, hyper, trajectory, placement.axis)

        return lax.fori_loop(0, repeats, one, state.learner)

    acting = placement.compile(act, (whole, whole.step), layout)
    learning = placement.compile(learn, (whole, layout, whole.step), whole.learner)
    repeats = max(1, round(budget / seconds_per_update))
    trajectory = acting(state, 1)
    spent = {
        "acting": _seconds(lambda n: acting(state, n), repeats),
        "learning": _seconds(lambda n: learning(state, trajectory, n), repeats),
    }
    spent["environments"] = max(0.0, seconds_per_update - sum(spent.values()))
    return {part: seconds / sum(spent.values()) for part, seconds in spent.items()}


def _seconds(program: Callable[[int], Any], repeats: int) -> float:
    """The time of one turn of a loop, without what a call itself costs."""

    def call(turns: int) -> float:
        start = time.perf_counter()
        jax.block_until_ready(program(turns))
        return time.perf_counter() - start

    overhead = min(call(0), call(0), call(0))
    return max(0, min(call(repeats), call(repeats)) - overhead) / repeats
