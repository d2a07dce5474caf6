"""gymnax environments, which run inside the compiled program."""

import colorsys
import dataclasses
import functools
import importlib.metadata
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

from jaxrl.envs import convert, parameters
from jaxrl.envs.base import TimeStep
from jaxrl.envs.info import picked
from jaxrl.envs.one_flag import BLIND, ENVS, OneFlag, hidden_final_observation
from jaxrl.errors import ConfigError, NoPicture
from jaxrl.spaces import Box, EnvSpec

# Resets up to this size are drawn for a whole rollout at once, which takes them out of the loop.
# An accelerator gains more by that, and has the bandwidth for larger ones.
_DRAWN_RESET_BYTES, _DRAWN_RESET_BYTES_ACCELERATED = 256, 4096
_LIGHT_OPERATIONS = 800  # in a reset and a step; CartPole has 200, and MinAtar's Freeway 4,000


def _check_installation() -> None:
    if not hasattr(Environment, "is_truncated"):
        owners = {*importlib.metadata.packages_distributions().get("gymnax", ())} - {"gymnax"}
        culprit = " or ".join(sorted(owners)) or "a package such as stable-gymnax"
        raise ConfigError(
            f"the gymnax at {gymnax.__file__} is older than 1.0, or {culprit} has overwritten its "
            "files; uninstall that, then run `pip install --force-reinstall --no-deps gymnax`"
        )


def names() -> list[str]:
    return list(gymnax.registered_envs)


class CompiledEnvs:
    """Any number of copies of one gymnax environment. It implements `Envs`."""

    def __init__(self, env: Any, options: Mapping[str, Any]) -> None:
        self.name = f"gymnax:{env if isinstance(env, str) else type(env).__name__}"
        _check_installation()
        self.env, self.params = parameters.make(env, options)
        if isinstance(env, GymnaxWrapper):
            self.name += f"({getattr(env, 'name', '')})"
        self._given, self._options = self.env, options
        self.built_in = type(self.env).__module__.startswith("gymnax.environments")
        action = convert.action_space(self.env.action_space(self.params))
        self._blank = np.zeros(
            getattr(action, "shape", ()), "f4" if isinstance(action, Box) else "i4"
        )
        self._stale_final = False
        self._info_names: tuple[str, ...] = ()
        if not _is_stock(self.env):
            self._adapt_own_step()
        obs, state = jax.eval_shape(lambda: self.env.reset(jax.random.key(0), self.params))
        self.space = self.env.observation_space(self.params)
        self.time_limit = parameters.time_limit(self.params)
        observation = convert.observation_space(self.space, obs)
        if type(self.env).__module__.startswith("gymnax.environments.minatar"):
            # They are all zeros and ones.
            observation = dataclasses.replace(observation, dtype="uint8", env_dtype="float32")
        self.spec = EnvSpec(observation, action)

        self._reset_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves((obs, state)))

    def _adapt_own_step(self) -> None:
        first_step = jax.jit(functools.partial(_first_step, self.env, self._blank, self.params))
        if len(result := first_step.eval_shape()) == 5:
            self.env = OneFlag(self.env, self.params, self._blank)
            return
        if len(result) != 6 or "final_observation" not in result[5]:
            raise ConfigError(
                f"{type(self.env).__name__}.step should return (obs, state, reward, done, info), "
                "or (obs, state, reward, terminated, truncated, info) with "
                "info['final_observation']"
            )
        # Within an episode the two observations are one, unless a wrapper changes only the first.
        with jax.core.eval_context():
            obs, _, _, *ends, info = first_step()
            pair = [jax.tree.leaves(jax.device_get(x)) for x in (obs, info["final_observation"])]
            self._stale_final = not np.any(ends) and not all(map(np.array_equal, *pair))

    @functools.cached_property
    def light(self) -> bool:
        first_step = functools.partial(_first_step, self.env, self._blank, self.params)
        traced = jax.make_jaxpr(first_step, axis_env=[(ENVS, 1)])()
        return _operations(traced.jaxpr) <= _LIGHT_OPERATIONS

    @functools.cached_property
    def _limit_terminates(self) -> bool:
        """Whether `terminated` holds the time limit too, as gymnax's one flag used to."""
        name = parameters.limit_name(self.params)
        if self.built_in or isinstance(self.env, OneFlag) or name is None:
            return False
        return parameters.bears_on(
            lambda x: _first_step(self.env, self._blank, x)[3], self.params, name
        )

    def refuse_ignored_options(self) -> None:
        env = self._given

        def everything(params: Any) -> Any:
            spaces = [vars(x) for x in (env.action_space(params), env.observation_space(params))]
            bounds = [x for x in jax.tree.leaves(spaces) if isinstance(x, jax.Array)]
            return (
                bounds,
                env.reset(jax.random.key(0), params),
                _first_step(env, self._blank, params),
            )

        constructor = inspect.signature(type(env)).parameters
        for name in self._options.keys() - constructor.keys():
            if not parameters.bears_on(everything, self.params, name):
                raise ConfigError(f"{self.name} never reads the env_kwargs option {name}")

    def track_info(self, names: tuple[str, ...]) -> None:
        """Have each step report these entries of its info. Tracing one shows that it has them."""
        self._info_names = names

        def first_step(keys: jax.Array) -> Any:
            draw = jax.tree.map(lambda x: x[0], self.draw(keys[None], accelerated=False))
            return self.send(keys, self.reset(keys)[1], jnp.asarray(self._blank)[None], draw)

        if names:
            jax.eval_shape(first_step, jax.random.split(jax.random.key(0), 1))

    def first_observation(self) -> Any:
        with jax.core.eval_context():
            return jax.device_get(self.env.reset(jax.random.key(0), self.params)[0])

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

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        """Frames of one episode. gymnax has no common renderer, so these show the observation."""
        if len(self.spec.observation.shape) not in (2, 3):
            raise NoPicture(f"{self.name} cannot be filmed: its observation is no picture")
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
        step, blind = self.env.step if fresh is None else self.env.step_env, None
        if fresh is None:
            obs, new, reward, terminated, truncated, info = step(key, state, action, self.params)
            final, blind = info["final_observation"], info.get(BLIND)
            if self._stale_final:
                given = key, state, action
                final, blind = hidden_final_observation(
                    self.env, given, self.params, obs, truncated
                )
            obs, final = self._stored(obs), self._stored(final)
        else:
            final, new, reward, terminated, info = step(key, state, action, self.params)
            truncated = self.env.is_truncated(new, self.params)
            ended = _scalar(jnp.logical_or(terminated, truncated), bool)
            final = self._stored(final)
            obs, new = jax.tree.map(lambda a, b: jnp.where(ended, a, b), fresh, (final, new))
        terminated, truncated = _scalar(terminated, bool), _scalar(truncated, bool)
        if self._limit_terminates:
            # It is the clock alone if the episode would go on under a later limit. XLA shares
            # nearly all of this second step with the first.
            later = step(key, state, action, parameters.extended(self.params, 1))
            by_clock = terminated & ~_scalar(later[3], bool)
            terminated, truncated = terminated & ~by_clock, truncated | by_clock
        new = jax.tree.map(lambda x, old: _strong(x, old.dtype), new, state)
        return new, TimeStep(
            obs=obs,
            reward=_scalar(reward, jnp.float32),
            terminated=terminated,
            truncated=truncated & ~terminated,
            game_over=terminated | truncated,
            valid=jnp.array(True),
            final_obs=final,
            blind=None if blind is None else blind & ~terminated,
            info=picked(info, self._info_names, (), jnp),
        )

    def _stored(self, obs: Any) -> jax.Array:
        return self.spec.observation.pack(obs)


def _is_stock(env: Any) -> bool:
    """A wrapper, or a subclass with its own `step` or `reset`, has to be called through them."""
    return all(getattr(type(env), x, None) is getattr(Environment, x) for x in ("step", "reset"))


def _first_step(env: Any, action: np.ndarray, params: Any) -> Any:
    key = jax.random.key(0)
    return env.step(key, env.reset(key, params)[1], jnp.asarray(action), params)


def _operations(jaxpr: Jaxpr) -> int:
    return len(jaxpr.eqns) + sum(map(_operations, subjaxprs(jaxpr)))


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
