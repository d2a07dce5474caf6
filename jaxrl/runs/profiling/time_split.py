"""How a rollout's time divides between acting, environments and learning.

The three run in one compiled program, where no clock can see between them. So acting and learning
are compiled and timed alone, on the final state, and the environments are what remains. Time in
which environments step behind the agent's work therefore counts as the agent's.
"""

import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.agents import ReplayUpdate
from jaxrl.envs.base import TimeStep
from jaxrl.replay.trajectory import Trajectory
from jaxrl.runners.acting.rollout import Rollout
from jaxrl.runners.agent.hparams import at_step
from jaxrl.runners.state import TrainState, partition
from jaxrl.runners.train import Train
from jaxrl.types import LearnerState, Tree

_COPIED_BYTES = 2**28  # the most of `per_env` that is copied in order to time a whole update


class _Idle:
    """Environments that do nothing, so that a rollout takes only the agent's time."""

    light = False

    def draw(self, keys: jax.Array, accelerated: bool, hparams: Tree) -> None:
        return None

    def send(self, token: jax.Array, state: Tree, action: jax.Array, draw: None) -> Tree:
        return token, (state, action)

    def recv(self, token: jax.Array, pending: Tree, obs: jax.Array) -> Tree:
        (state, action), no = pending, jnp.zeros(len(obs), bool)
        # Depending on the action keeps the network from being hoisted out of the loop.
        obs = jnp.where(action.sum() == -1, 0, obs).astype(obs.dtype)
        return token, state, TimeStep(obs, no.astype(jnp.float32), no, no, no, ~no, None)


def time_split(
    train: Train, state: TrainState, seconds_per_update: float, budget: float
) -> dict[str, float]:
    """Shares of the time that sum to 1, from about `budget` seconds' worth of updates.

    Leaves `state` and the environments as they are.
    """
    setup, placement, state = train.setup, train.placement, state.replace(host=None)
    update, axis = setup.agent.update, placement.axis
    whole, layout = partition(axis.name), Trajectory.layout(axis.name)

    def act(state: TrainState, repeats: jax.Array) -> Trajectory:
        acting = setup.acting(state.learner, at_step(state.hparams, state.step))
        envs, length = setup.environments([[_Idle()]]), setup.config.rollout_length
        once = jax.jit(lambda x: Rollout(envs, acting, x, length).run(axis.index)[:2], inline=True)
        start = state.actors, jax.tree.map(jnp.zeros_like, once.eval_shape(state.actors)[1])
        return lax.fori_loop(0, repeats, lambda _, x: once(x[0]), start)[1]

    def learn(state: TrainState, trajectory: Trajectory, repeats: jax.Array) -> LearnerState:
        hparams = at_step(state.hparams, state.step)

        def once(_: jax.Array, parts: Tree) -> Tree:
            if isinstance(update, ReplayUpdate):
                return update.learn(parts[0], state.per_env, hparams, axis)[0], parts[1]
            return update(parts[0], parts[1], hparams, trajectory, axis)[:2]

        return lax.fori_loop(0, repeats, once, (state.learner, state.per_env))[0]

    acting = placement.compile(act, (whole, whole.step), layout)
    learning = placement.compile(learn, (whole, layout, whole.step), whole.learner)
    repeats, trajectory = max(1, round(budget / seconds_per_update)), acting(state, 1)
    spent, rest = {"acting": _seconds(lambda n: acting(state, n), repeats)}, "environments"
    on_devices, on_host = train.runner.per_env_bytes
    if isinstance(update, ReplayUpdate) or (on_devices <= _COPIED_BYTES and not on_host):
        spent["learning"] = _seconds(lambda n: learning(state, trajectory, n), repeats)
    else:
        rest = "learning and environments"
    spent[rest] = max(0.0, seconds_per_update - sum(spent.values()))
    return {part: seconds / sum(spent.values()) for part, seconds in spent.items()}


def _seconds(program: Callable[[int], Tree], repeats: int) -> float:
    """The time of one turn of a loop, without what a call itself costs."""

    def call(turns: int) -> float:
        start = time.perf_counter()
        jax.block_until_ready(program(turns))
        return time.perf_counter() - start

    overhead = min(call(0), call(0), call(0))
    return max(0, min(call(repeats), call(repeats)) - overhead) / repeats
