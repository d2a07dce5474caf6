"""JAX environments, which run inside the compiled program."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.wrappers.purerl import GymnaxWrapper
from jax.extend.core import Jaxpr, subjaxprs

from jaxrl.envs import convert, one_flag, parameters
from jaxrl.envs.base import TimeStep
from jaxrl.envs.gymnax_env import Stock, check_installation, clock_apart, is_stock
from jaxrl.envs.info import picked
from jaxrl.envs.one_flag import BLIND, ENVS, OneFlag, hidden_final_observation
from jaxrl.envs.pictures import picture
from jaxrl.envs.resets import Advanced, Resettable, reset_ended, typed_like
from jaxrl.envs.varied import Randomize, Varied
from jaxrl.errors import ConfigError, NoPicture
from jaxrl.spaces import Box, EnvSpec
from jaxrl.types import HParams

# Resets up to this size are drawn for a whole rollout at once, which takes them out of the loop.
# An accelerator gains more by that, and has the bandwidth for larger ones.
_DRAWN_RESET_BYTES, _DRAWN_RESET_BYTES_ACCELERATED = 256, 4096
_LIGHT_OPERATIONS = 800  # in a reset and a step; CartPole has 200, and MinAtar's Freeway 4,000


class CompiledEnvs:
    """Any number of copies of one environment with gymnax's methods. It implements `Envs`."""

    def __init__(self, env: Any, options: Mapping[str, Any], name: str = "") -> None:
        """An environment of another suite comes with its `name`."""
        self.name = name or f"gymnax:{env if isinstance(env, str) else type(env).__name__}"
        check_installation()
        self.env, self.params = parameters.make(env, options)
        if isinstance(env, GymnaxWrapper):
            self.name += f"({getattr(env, 'name', '')})"
        self._given, self._options = self.env, options
        self.built_in = type(self.env).__module__.startswith("gymnax.environments") or bool(name)
        action = convert.action_space(self.env.action_space(self.params))
        self._blank = np.zeros(
            getattr(action, "shape", ()), "f4" if isinstance(action, Box) else "i4"
        )
        self._stale_final = False
        self._info_names: tuple[str, ...] = ()
        self._varied: Varied | None = None
        self._varied_names: tuple[str, ...] = ()
        if not is_stock(self.env) and not isinstance(self.env, Resettable):
            self._adapt_own_step()
        obs, state = jax.eval_shape(lambda: self.env.reset(jax.random.key(0), self.params))
        self.space = self.env.observation_space(self.params)
        self.critic_only = self.env.critic_only if isinstance(self.env, Resettable) else ()
        own_limit = isinstance(self.env, Resettable) and self.env.time_limit(self.params)
        self.time_limit = own_limit or parameters.time_limit(self.params)
        observation = convert.observation_space(self.space, obs)
        if type(self.env).__module__.startswith("gymnax.environments.minatar"):
            # They are all zeros and ones.
            observation = dataclasses.replace(observation, dtype="uint8", env_dtype="float32")
        self.spec = EnvSpec(observation, action)

        self._reset_bytes = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves((obs, state)))

    def _adapt_own_step(self) -> None:
        first_step = jax.jit(functools.partial(_first_step, self.env, self._blank, self.params))
        if len(result := first_step.eval_shape()) == 5:
            self.env = one_flag.adapt(self.env, self.params, self._blank)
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
        if self.built_in or isinstance(self.env, OneFlag | Resettable) or name is None:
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
        given = dict.fromkeys(self._options.keys() - constructor.keys(), "env_kwargs option")
        given |= dict.fromkeys(self._varied.fields if self._varied else (), "env_params entry")
        for name, kind in given.items():
            if not parameters.bears_on(everything, self.params, name):
                raise ConfigError(f"{self.name} never reads the {kind} {name}")

    def vary(self, names: tuple[str, ...], randomize: Randomize | None) -> None:
        """Have each episode draw its parameters, from the settings `names` and by `randomize`."""
        env = self.env
        if isinstance(env, Resettable) and randomize is None:
            env.check_fixed(self.params)
        if not names and randomize is None:
            return
        if is_stock(env):
            env = Stock(env, self._limit_terminates)
        if not isinstance(env, Resettable):
            raise ConfigError(
                f"{self.name} resets itself in its own `step`, so its parameters cannot be drawn "
                "for each episode; use env_params and randomize on an environment with `step_env`"
            )
        self._varied, self._varied_names = Varied(env, self.params, names, randomize), names
        for name in self._varied.fields.keys() & self._options:
            raise ConfigError(f"env_kwargs and env_params both set {name}; keep one")
        try:
            self._trace_step()
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError) as error:
            raise ConfigError(
                f"{self.name} cannot be traced with env_params and randomize. A parameter that "
                f"sets a size belongs in env_kwargs. The error was: {str(error).splitlines()[0]}"
            ) from error

    def track_info(self, names: tuple[str, ...]) -> None:
        """Have each step report these entries of its info. Tracing one shows that it has them."""
        self._info_names = names
        if names:
            self._trace_step()

    def _trace_step(self) -> None:
        def first_step(keys: jax.Array, hparams: HParams) -> Any:
            draw = jax.tree.map(lambda x: x[0], self.draw(keys[None], False, hparams))
            state = self.reset(keys, hparams)[1]
            return self.send(keys, state, jnp.asarray(self._blank)[None], draw)

        hparams = dict.fromkeys(self._varied_names, np.float32(0))
        jax.eval_shape(first_step, jax.random.split(jax.random.key(0), 1), hparams)

    def first_observation(self) -> Any:
        first = jax.jit(lambda key: self.env.reset(key, self.params)[0])
        with jax.core.eval_context():
            return jax.device_get(first(jax.random.key(0)))

    def reset(self, keys: jax.Array, hparams: HParams | None = None) -> tuple[jax.Array, Any]:
        """`hparams` has the values of `env_params`, if there are any."""
        return self._reset((keys, self._values(hparams, keys.shape)))

    def _values(self, hparams: Any, shape: tuple[int, ...]) -> HParams:
        return {name: jnp.broadcast_to(hparams[name], shape) for name in self._varied_names}

    def _reset(self, given: tuple[jax.Array, HParams]) -> tuple[jax.Array, Any]:
        def one(key: jax.Array, values: HParams) -> Any:
            varied = self._varied
            return varied.reset(key, values) if varied else self.env.reset(key, self.params)

        obs, state = jax.vmap(one)(*given)
        # Python numbers leave weak types, which would make the second chunk compile again.
        return self._stored(obs), typed_like(state, state)

    @property
    def _resets_apart(self) -> bool:
        return self._varied is not None or isinstance(self.env, Resettable)

    def draw(self, keys: jax.Array, accelerated: bool, hparams: HParams | None) -> Any:
        """Each step's key, and for a reset that would follow it, the reset or what that takes."""
        limit = _DRAWN_RESET_BYTES_ACCELERATED if accelerated else _DRAWN_RESET_BYTES
        if not self._resets_apart and (not is_stock(self.env) or self._reset_bytes > limit):
            return keys, None
        pairs = jax.vmap(jax.vmap(jax.random.split))(keys)
        given = pairs[..., 1], self._values(hparams, keys.shape)
        return pairs[..., 0], given if self._resets_apart else jax.vmap(self._reset)(given)

    def send(self, token: jax.Array, state: Any, action: jax.Array, draw: Any) -> tuple[Any, Any]:
        if not self._resets_apart:
            return token, jax.vmap(self._step, axis_name=ENVS)(state, action, *draw)
        state, step = jax.vmap(self._advance)(state, action, draw[0])
        obs, state = reset_ended(self._reset, draw[1], step.game_over, (step.obs, state))
        return token, (state, step._replace(obs=obs))

    def recv(self, token: jax.Array, pending: Any, obs: jax.Array) -> tuple[Any, Any, TimeStep]:
        state, step = pending
        return token, state, step

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        """Frames of one episode. gymnax has no common renderer, so these show the observation."""
        if len(self.spec.observation.shape) not in (2, 3):
            raise NoPicture(f"{self.name} cannot be filmed: its observation is no picture")
        if self._varied:
            raise ConfigError(f"{self.name} cannot be filmed with env_params or randomize")
        key, step = jax.random.key(seed), self.compile_raw_step()
        (obs, state), over = self.env.reset(key, self.params), False
        while not over:
            yield picture(np.asarray(obs, np.float32).reshape(*obs.shape[:2], -1))
            key, step_key = jax.random.split(key)
            obs, state, _, *ends, _ = step(step_key, state, act(obs))
            over = any(ends)

    def compile_raw_step(self) -> Callable[..., Any]:
        """(key, state, action) -> the six values of one environment, as it gives them."""

        def step(*given: Any) -> Any:
            batch = jax.vmap(lambda _: self.env.step(*given, self.params), axis_name=ENVS)
            return jax.tree.map(lambda x: x[0], batch(jnp.zeros(1)))

        return jax.jit(step)

    def _advance(self, state: Any, action: jax.Array, key: jax.Array) -> tuple[Any, TimeStep]:
        """A step without its reset."""
        if self._varied:
            result = self._varied.advance(key, state, action)
        else:
            result = self.env.advance(key, state, action, self.params)
        return self._outcome(state, self._stored(result.obs), result)

    def _step(self, state: Any, action: jax.Array, key: jax.Array, fresh: Any) -> Any:
        """A step with its reset, which is `fresh` if that has been drawn."""
        given, env = (key, state, action), self.env
        if fresh is not None:
            result = Stock(env, self._limit_terminates).advance(*given, self.params)
            ended = _scalar(jnp.logical_or(result.terminated, result.truncated), bool)
            last = self._stored(result.obs), result.state
            obs, new = jax.tree.map(lambda a, b: jnp.where(ended, a, b), fresh, last)
            return self._outcome(state, obs, result._replace(state=new))

        obs, new, reward, terminated, truncated, info = env.step(*given, self.params)
        final, blind = info["final_observation"], info.get(BLIND)
        if self._stale_final:
            final, blind = hidden_final_observation(env, given, self.params, obs, truncated)
        result = Advanced(final, new, reward, terminated, truncated, info)
        if self._limit_terminates:
            result = clock_apart(result, env.step, given, self.params)
        return self._outcome(state, self._stored(obs), result, blind)

    def _outcome(
        self, before: Any, obs: jax.Array, result: Advanced, blind: jax.Array | None = None
    ) -> tuple[Any, TimeStep]:
        terminated, truncated = _scalar(result.terminated, bool), _scalar(result.truncated, bool)
        return typed_like(before, result.state), TimeStep(
            obs=obs,
            reward=_scalar(result.reward, jnp.float32),
            terminated=terminated,
            truncated=truncated & ~terminated,
            game_over=terminated | truncated,
            valid=jnp.array(True),
            final_obs=self._stored(result.obs),
            blind=None if blind is None else blind & ~terminated,
            info=picked(result.info, self._info_names, (), jnp),
        )

    def _stored(self, obs: Any) -> jax.Array:
        return self.spec.observation.pack(obs)


def _first_step(env: Any, action: np.ndarray, params: Any) -> Any:
    key = jax.random.key(0)
    return env.step(key, env.reset(key, params)[1], jnp.asarray(action), params)


def _operations(jaxpr: Jaxpr) -> int:
    return len(jaxpr.eqns) + sum(map(_operations, subjaxprs(jaxpr)))


def _scalar(x: Any, dtype: Any) -> jax.Array:
    return jnp.asarray(x, dtype).reshape(())
