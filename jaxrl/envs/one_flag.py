"""gymnax's older step, with one `done` flag, as Craftax, Navix and other packages have it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.envs.parameters import extended, time_limit
from jaxrl.envs.resets import Advanced, Resettable, Timed, where

ENVS = "jaxrl_envs"  # the name of the `vmap` axis that steps run under
BLIND = "jaxrl_blind"  # in a step's info: the episode was cut, and its final observation is unknown
_TRIAL_EPISODES, _TRIAL_STEPS = 8, 10_000


def adapt(env: Any, params: Any, action: Any) -> "StepsAndResets | OneFlag":
    """Give such an environment today's six values. `action` is any that it takes.

    A `done` at the step limit of its parameters is a truncation.
    """
    return StepsAndResets(env) if _only_steps_and_resets(env) else OneFlag(env, params, action)


def _ending(done: Any, timed: Timed, params: Any) -> tuple[jax.Array, jax.Array]:
    done, late = jnp.asarray(done, bool), timed.time + 1 >= time_limit(params)
    return done & ~late, done & late


def _as_dict(info: Any) -> Mapping[str, Any]:
    return info if isinstance(info, Mapping) else {}


class StepsAndResets(Resettable):
    """One that has a `step_env`, which never resets."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, Timed]:
        obs, state = self._env.reset(key, params)
        return obs, Timed(state, jnp.int32(0))

    def advance(self, key: jax.Array, state: Timed, action: jax.Array, params: Any) -> Advanced:
        obs, new, reward, done, info = self._env.step_env(key, state.state, action, params)
        ending = _ending(done, state, params)
        return Advanced(obs, Timed(new, state.time + 1), reward, *ending, _as_dict(info))

    def observation_space(self, params: Any) -> Any:
        return self._env.observation_space(params)

    def action_space(self, params: Any) -> Any:
        return self._env.action_space(params)


class OneFlag:
    """One that resets itself: in the step that ends an episode, or in the one after."""

    def __init__(self, env: Any, params: Any, action: Any) -> None:
        self._env, self._resets_late = env, _resets_a_step_late(env, params, action)
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, key: jax.Array, params: Any) -> tuple[Any, Timed]:
        obs, state = self._env.reset(key, params)
        return obs, Timed(state, jnp.int32(0))

    def step(self, key: jax.Array, timed: Timed, action: jax.Array, params: Any) -> Any:
        env, blind = self._env, None
        if self._resets_late:
            key, reset_key = jax.random.split(key)
            final, last, reward, done, info = env.step(key, timed.state, action, params)
            obs, state = _only_if(
                done, lambda: env.step(reset_key, last, action, params)[:2], (final, last)
            )
        else:
            obs, state, reward, done, info = env.step(key, timed.state, action, params)
            given, cut = (key, timed.state, action), _ending(done, timed, params)[1]
            final, blind = hidden_final_observation(env, given, params, obs, cut)
        new = Timed(state, jnp.where(done, 0, timed.time + 1).reshape(()))
        info = {**_as_dict(info), "final_observation": final, BLIND: blind}
        return obs, new, reward, *_ending(done, timed, params), info


def hidden_final_observation(env: Any, given: Any, params: Any, obs: Any, cut: Any) -> Any:
    """Where `env.step(*given, params)` led before any reset, and whether that is still unknown.

    A step that was `cut` is taken again under two later time limits. If the episode then goes on,
    and the limit does not show in the observation, that is the one.
    """

    def again() -> tuple[Any, Any]:
        try:
            one, two = (env.step(*given, extended(params, steps)) for steps in (1, 2))
            ends = jnp.any(jnp.array(one[3:-1]))
            return where(ends, obs, one[0]), ends | ~_equal(one[0], two[0]).all()
        except (TypeError, ValueError):  # the limit sets the size of some array
            return obs, True

    return _only_if(cut, again, (obs, False))


def _only_steps_and_resets(env: Any) -> bool:
    """Whether `step` comes from an abstract base, which leaves `step_env` to its subclasses."""
    bases = [base for base in type(env).__mro__ if "step" in vars(base)]
    if not bases or "step_env" not in vars(bases[0]):
        return False
    return inspect.getattr_static(env, "step_env") is not vars(bases[0])["step_env"]


def _resets_a_step_late(env: Any, params: Any, action: Any) -> bool:
    """Play a few episodes, and look for a clock: a part of the state that every reset sets alike,
    that no step of the episode leaves so, and that the step after its end sets back.
    """

    def rollout(key: jax.Array, other_key: jax.Array) -> Any:
        start = jax.tree.map(jnp.asarray, env.reset(key, params)[1])

        def step(carry: Any) -> Any:
            time, state, done, _, running, _ = carry
            given = jax.random.fold_in(key, time), state, jnp.asarray(action)
            _, state, _, ends, _ = env.step(*given, params)
            state, back = where(True, state, start), _equal(state, start)
            return time + 1, state, jnp.any(ends), done, running & ~back, running & back

        alike = _equal(start, env.reset(other_key, params)[1])
        first = 0, start, False, False, alike, alike
        *_, ended, _, clocks = lax.while_loop(lambda x: ~x[3] & (x[0] <= _TRIAL_STEPS), step, first)
        return ended, clocks

    with jax.core.eval_context():
        keys = jax.random.split(jax.random.key(0), (2, _TRIAL_EPISODES))
        ended, clocks = jax.device_get(jax.jit(jax.vmap(rollout))(*keys))
    return bool(ended.any() and clocks[ended].all(0).any())


def _only_if(flag: Any, make: Callable[[], Any], otherwise: Any) -> Any:
    # Making a world can cost more than a step, so it waits until some environment needs it.
    otherwise = jax.tree.map(jnp.asarray, otherwise)
    wanted = lax.psum(jnp.sum(flag, dtype=jnp.int32), ENVS) > 0
    return lax.cond(wanted, lambda: where(flag, tuple(make()), otherwise), lambda: otherwise)


def _equal(one: Any, other: Any) -> jax.Array:
    """A flag for each leaf."""
    pairs = zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True)
    return jnp.array([jnp.all(a == b) for a, b in pairs], bool)
