"""gymnax's older step, with one `done` flag, as Craftax and other packages have it."""

import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

ENVS = "jaxrl_envs"  # the name of the `vmap` axis that steps run under
_LIMITS = ("max_steps_in_episode", "max_timesteps")


class Timed(NamedTuple):
    state: Any
    time: jax.Array


def _only_steps_and_resets(env: Any) -> bool:
    """Whether `step` comes from an abstract base, which leaves `step_env` to its subclasses."""
    bases = [base for base in type(env).__mro__ if "step" in vars(base)]
    if not bases or "step_env" not in vars(bases[0]):
        return False
    return inspect.getattr_static(env, "step_env") is not vars(bases[0])["step_env"]


class OneFlag:
    """Gives such an environment today's six values.

    A `done` at the step limit of its parameters is a truncation. Where `step` has to be called,
    as for a wrapper, it hides the final observation, and the one before stands in for that.
    """

    def __init__(self, env: Any, params: Any) -> None:
        self._env, self._direct = env, _only_steps_and_resets(env)
        self._limit = next((getattr(params, x) for x in _LIMITS if hasattr(params, x)), jnp.inf)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        obs, state = self._env.reset(key, params)
        return obs, Timed(state if self._direct else (obs, state), jnp.int32(0))

    def step(self, key: jax.Array, timed: Timed, action: jax.Array, params: Any) -> Any:
        if self._direct:
            key, reset_key = jax.random.split(key)
            final, state, reward, done, _ = self._env.step_env(key, timed.state, action, params)
            obs, state = self._reset_if(done, reset_key, (final, state), params)
        else:
            final, state = timed.state
            obs, state, reward, done, _ = self._env.step(key, state, action, params)
            final, state = _where(done, final, obs), (obs, state)
        done, late = jnp.asarray(done, bool), timed.time + 1 >= self._limit
        timed = Timed(state, jnp.where(done, 0, timed.time + 1).reshape(()))
        return obs, timed, reward, done & ~late, done & late, {"final_observation": final}

    def _reset_if(self, done: jax.Array, key: jax.Array, stepped: Any, params: Any) -> Any:
        # Making a world can cost more than a step, so it waits until some episode ends.
        stepped = jax.tree.map(jnp.asarray, stepped)
        wanted = lax.psum(jnp.sum(done, dtype=jnp.int32), ENVS) > 0
        return lax.cond(
            wanted, lambda: _where(done, self._env.reset(key, params), stepped), lambda: stepped
        )


def _where(flag: jax.Array, chosen: Any, other: Any) -> Any:
    flag = jnp.reshape(flag, ())
    return jax.tree.map(lambda a, b: jnp.where(flag, a, b).astype(b.dtype), chosen, other)
