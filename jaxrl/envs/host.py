"""Pools on the host, as compiled code sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.envs.base import Pool, Result, TimeStep
from jaxrl.spaces import EnvSpec


class Ending(NamedTuple):
    """How each environment's last step ended. envpool spends the step after that on the reset."""

    done: jax.Array
    game_over: jax.Array

    @classmethod
    def none(cls, num_envs: int) -> "Ending":
        return cls(jnp.zeros(num_envs, bool), jnp.zeros(num_envs, bool))


def time_step(
    obs: Any, final_obs: Any, reward: Any, terminated: Any, truncated: Any, finished: Any
) -> TimeStep:
    """A pool's step. `finished` differs from `terminated` where a lost life ends an episode."""
    terminated |= finished & truncated
    game_over = truncated | (terminated & finished)
    valid = jnp.ones_like(game_over)
    return TimeStep(obs, reward, terminated, truncated & ~terminated, game_over, valid, final_obs)


def blank(obs: np.ndarray, info_names: Sequence[str]) -> Result:
    """A result with these observations, and zeros for the rest."""
    count = obs.shape[1]
    info = {name: np.zeros(count, np.float32) for name in info_names}
    return obs, np.zeros((4, count), np.float32), info


def unpacked(result: Result) -> TimeStep:
    obs, table, info = result
    step = time_step(obs[0], obs[1] if len(obs) > 1 else None, table[0], *table[1:] > 0)
    return step._replace(info=jax.tree.map(jnp.asarray, info))


class HostEnvs:
    """A pool with its frame stacks and reset steps accounted for. It implements `Envs`."""

    light = False

    def __init__(self, pool: Pool, spec: EnvSpec) -> None:
        self.pool = pool
        self.spec = spec

    def draw(self, keys: jax.Array, accelerated: bool, hparams: Any) -> None:
        return None

    def send(self, token: jax.Array, state: Any, action: jax.Array, draw: Any) -> tuple[Any, Any]:
        return self.pool.send(token, action), (state, action)

    def recv(self, token: jax.Array, pending: Any, obs: jax.Array) -> tuple[Any, Any, TimeStep]:
        before, action = pending
        token, step = self.pool.recv(token, action)
        if step.final_obs is None:
            step = step._replace(valid=~before.done)
        if self.spec.frame_stack > 1:
            # A new game starts from copies of its first frame; a new life keeps its history.
            shifted = jnp.concatenate([obs[:, step.obs.shape[1] :], step.obs], axis=1)
            copies = jnp.tile(step.obs, (1, self.spec.frame_stack, 1, 1))
            new_game = before.game_over[:, None, None, None]
            step = step._replace(obs=jnp.where(new_game, copies, shifted), cleared=before.game_over)
        return token, Ending(step.terminated | step.truncated, step.game_over), step
