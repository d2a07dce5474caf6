"""gymnax environments, which run inside the compiled program."""

import colorsys
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.environment import Environment
from gymnax.wrappers.purerl import GymnaxWrapper
from jax.extend.core import Jaxpr, subjaxprs

from jaxrl.envs import convert
from jaxrl.envs.base import TimeStep
from jaxrl.envs.one_flag import ENVS, OneFlag
from jaxrl.errors import ConfigError, unknown
from jaxrl.spaces import Box, EnvSpec

# Resets up to this size are drawn for a whole rollout at once, which takes them out of the loop.
# An accelerator gains more by that, and has the bandwidth for larger ones.
_DRAWN_RESET_BYTES, _DRAWN_RESET_BYTES_ACCELERATED = 256, 4096
_LIGHT_OPERATIONS = 800  # in a reset and a step; CartPole has 200, and MinAtar's Freeway 4,000


def names() -> list[str]:
    return list(gymnax.registered_envs)


class CompiledEnvs:
    """Any number of copies of one gymnax environment. It implements `Envs`."""

    def __init__(self, env: Any, options: Mapping[str, Any]) -> None:
        self.name = f"gymnax:{env if isinstance(env, str) else type(env).__name__}"
        self.env, self.params = _make(env, options)
        if isinstance(env, GymnaxWrapper):
            self.name += f"({getattr(env, 'name', '')})"
        if not _is_stock(self.env) and _step_length(self.env, self.params) == 5:
            self.env = OneFlag(self.env, self.params)
        obs, state = jax.eval_shape(lambda: self.env.reset(jax.random.key(0), self.params))
        observation = convert.observation_space(self.env.observation_space(self.params), obs)
        if type(self.env).__module__.startswith("gymnax.environments.minatar"):
            # They are all zeros and ones.
            observation = dataclasses.replace(observation, dtype="uint8", env_dtype="float32")
        self.spec = EnvSpec(observation, convert.action_space(self.env.action_space(self.params)))

        self._reset_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves((obs, state)))

    @functools.cached_property
    def light(self) -> bool:
        traced = jax.make_jaxpr(lambda: _first_step(self.env, self.params), axis_env=[(ENVS, 1)])()
        return _operations(traced.jaxpr) <= _LIGHT_OPERATIONS

    def reset(self, keys: jax.Array) -> tuple[jax.Array, Any]:
        obs, state = jax.vmap(self.env.reset, (0, None))(keys, self.params)
        # Python numbers leave weak types, which would make the second chunk compile again.
        return self._stored(obs), jax.tree.map(_strong, state)

    def draw(self, keys: jax.Array, accelerated: bool) -> Any:
        limit = _DRAWN_RESET_BYTES_ACCELERATED if accelerated else _DRAWN_RESET_BYTES
        if not _is_stock(self.env) or self._reset_bytes > limit:
            return keys, None
        pairs = jax.vmap(jax.vmap(jax.random.split))(keys)
        return pairs[..., 0], jax.vmap(self.reset)(pairs[..., 1])

    def send(self, token: jax.Array, state: Any, action: jax.Array, draw: Any) -> tuple[Any, Any]:
        return token, jax.vmap(self._step, axis_name=ENVS)(state, action, *draw)

    def recv(self, token: jax.Array, pending: Any, obs: jax.Array) -> tuple[Any, Any, TimeStep]:
        state, step = pending
        return token, state, step

    def film(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        """Frames of one episode. gymnax has no common renderer, so these show the observation."""
        if len(self.spec.observation.shape) not in (2, 3):
            twin = self.name.replace("gymnax:", "envpool:")
            raise ConfigError(
                f"{self.name} has no picture to film; classic control has one as {twin}, which "
                "eval takes with --env"
            )
        key, step = jax.random.key(seed), self.compile_raw_step()
        (obs, state), over = self.env.reset(key, self.params), False
        while not over:
            yield _picture(np.asarray(obs, np.float32).reshape(*obs.shape[:2], -1))
            key, step_key = jax.random.split(key)
            obs, state, _, *ends, _ = step(step_key, state, act(obs))
            over = any(ends)

    def compile_raw_step(self) -> Callable[..., Any]:
        """(key, state, action) -> the six values of one environment, as it gives them."""

        def step(*given: Any) -> Any:
            batch = jax.vmap(lambda _: self.env.step(*given, self.params), axis_name=ENVS)
            return jax.tree.map(lambda x: x[0], batch(jnp.zeros(1)))

        return jax.jit(step)

    def _step(self, state: Any, action: jax.Array, key: jax.Array, fresh: Any) -> Any:
        if fresh is None:
            obs, new, reward, terminated, truncated, info = self.env.step(
                key, state, action, self.params
            )
            obs, final = self._stored(obs), self._stored(info["final_observation"])
        else:
            final, new, reward, terminated, _ = self.env.step_env(key, state, action, self.params)
            truncated = self.env.is_truncated(new, self.params)
            ended = _scalar(jnp.logical_or(terminated, truncated), bool)
            final = self._stored(final)
            obs, new = jax.tree.map(lambda a, b: jnp.where(ended, a, b), fresh, (final, new))
        terminated, truncated = _scalar(terminated, bool), _scalar(truncated, bool)
        new = jax.tree.map(lambda x, old: _strong(x, old.dtype), new, state)
        return new, TimeStep(
            obs=obs,
            reward=_scalar(reward, jnp.float32),
            terminated=terminated,
            truncated=truncated & ~terminated,
            game_over=terminated | truncated,
            valid=jnp.array(True),
            final_obs=final,
        )

    def _stored(self, obs: Any) -> jax.Array:
        return self.spec.observation.pack(obs)


def _is_stock(env: Any) -> bool:
    """A wrapper, or a subclass with its own `step` or `reset`, has to be called through them."""
    return all(getattr(type(env), x, None) is getattr(Environment, x) for x in ("step", "reset"))


def _first_step(env: Any, params: Any) -> Any:
    action, key = convert.action_space(env.action_space(params)), jax.random.key(0)
    blank = jnp.zeros(getattr(action, "shape", ()), float if isinstance(action, Box) else int)
    return env.step(key, env.reset(key, params)[1], blank, params)


def _operations(jaxpr: Jaxpr) -> int:
    return len(jaxpr.eqns) + sum(map(_operations, subjaxprs(jaxpr)))


def _step_length(env: Any, params: Any) -> int:
    result = jax.eval_shape(lambda: _first_step(env, params))
    if len(result) != 5 and (len(result) != 6 or "final_observation" not in result[5]):
        raise ConfigError(
            f"{type(env).__name__}.step should return (obs, state, reward, done, info), or (obs, "
            "state, reward, terminated, truncated, info) with info['final_observation']"
        )
    return len(result)


def _picture(grid: np.ndarray) -> np.ndarray:
    """Each cell in the colour of its last non-zero channel, enlarged."""
    count = grid.shape[-1]
    hues = [colorsys.hsv_to_rgb(channel / count, 0.6, 255) for channel in range(count)]
    top = np.where(grid != 0, np.arange(1, count + 1), 0).max(-1)
    zoom = max(1, 240 // max(top.shape))
    return np.array([(0, 0, 0), *hues], np.uint8)[top].repeat(zoom, 0).repeat(zoom, 1)


def _strong(x: jax.Array, dtype: Any = None) -> jax.Array:
    return x if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else jnp.asarray(x, dtype or x.dtype)


def _scalar(x: Any, dtype: Any) -> jax.Array:
    return jnp.asarray(x, dtype).reshape(())


def _make(env: Any, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """Give each option to the environment's parameters or to its constructor."""
    name, arguments = env, []
    if isinstance(name, str):
        env = gymnax.make(name)[0]
        arguments = list(inspect.signature(type(env)).parameters)
    fields = [field.name for field in dataclasses.fields(env.default_params)]
    for option in options:
        if option not in fields + arguments:
            raise unknown("env_kwargs option", option, fields + arguments)
    try:
        if given := {key: value for key, value in options.items() if key in arguments}:
            env = gymnax.make(name, **given)[0]
        params = env.default_params
        changes = {
            key: _like(getattr(params, key), options[key]) for key in fields & options.keys()
        }
    except (TypeError, ValueError) as error:
        raise ConfigError(f"env_kwargs do not suit {type(env).__name__}: {error}") from None
    return env, dataclasses.replace(params, **changes)


def _like(default: Any, value: Any) -> Any:
    if isinstance(default, int | float):
        number = float(value)
        return type(default)(number) if number.is_integer() else number
    return jnp.asarray(value, default.dtype) if isinstance(default, jax.Array) else value
