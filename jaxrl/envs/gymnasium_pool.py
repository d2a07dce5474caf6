"""gymnasium environments, which compiled code calls through a callback."""

import copy
import dataclasses
import functools
import os
import signal
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from jax.experimental import io_callback

from jaxrl.envs import convert
from jaxrl.envs.base import HostSource, Result, TimeStep
from jaxrl.envs.host import blank, unpacked
from jaxrl.envs.info import picked
from jaxrl.errors import ConfigError
from jaxrl.spaces import EnvSpec, Leaf


def names() -> list[str]:
    return list(gymnasium.registry)


def name_of(env: Any) -> str:
    return env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)


def own_registration(name: str) -> Any:
    """What a name was registered to make, unless it is one of gymnasium's."""
    spec = gymnasium.spec(name)
    return None if str(spec.entry_point).startswith("gymnasium.") else spec


def refuse_raw_atari(name: str, no_envpool: Exception | None) -> None:
    """A bare Atari name stands for a protocol, of which ale-py's environment has no part."""
    if str(gymnasium.spec(name).entry_point).startswith("ale_py"):
        raise ConfigError(
            f"{name} gets its preprocessing from envpool, but {no_envpool or 'envpool lacks it'}. "
            f"For ale-py's raw frames, name it gymnasium:{name}"
        )


class _Plain(gymnasium.Wrapper):
    """Keeps from a vector environment what it would trip on: infos that differ between
    environments, rewards with an axis, and a final observation that the reset overwrites."""

    def __init__(self, make: Callable[[], Any], info_names: Sequence[str]) -> None:
        super().__init__(make())
        self._integers, self._names = convert.integer_leaves(self.observation_space), info_names

    def reset(self, **options: Any) -> Any:
        return _checked(self.env.reset(**options)[0], self._integers), {}

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        obs, kept = _checked(obs, self._integers), {}
        if terminated or truncated:
            obs, kept = copy.deepcopy(obs), picked(info, self._names, (), np)
        return obs, np.asarray(reward).item(), bool(terminated), bool(truncated), kept


def _checked(obs: Any, integers: Sequence[Leaf]) -> Any:
    for leaf in integers:
        if (found := np.asarray(leaf.of(obs)).dtype).kind == "f":
            raise ConfigError(
                f"{leaf.label} is {found}, but its space is {leaf.spec.dtype}; give the space "
                "a float type, or convert the values"
            )
    return obs


def _time_limit(env: Any) -> int | None:
    while isinstance(env, gymnasium.Wrapper) and not isinstance(env, gymnasium.wrappers.TimeLimit):
        env = env.env
    return getattr(env, "_max_episode_steps", None)


def _in_worker(parent: int, make: Callable[[], Any]) -> Any:
    if os.getpid() != parent:
        # The trainer has to finish its chunk after Ctrl-C or a scheduler's warning.
        os.setpgrp()
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    return make()


class GymnasiumSource(HostSource):
    def __init__(self, env: Any, options: Mapping[str, Any], processes: bool) -> None:
        self.processes = processes
        if isinstance(env, str):
            # The spec, unlike the name, means the same in a process that has not registered it.
            self.make: Any = functools.partial(gymnasium.make, gymnasium.spec(env), **options)
        else:
            self.make = functools.partial(env, **options)
        self.name = f"gymnasium:{name_of(env)}"
        self._made = weakref.WeakValueDictionary[int, Any]()
        with self.make_new() as example:
            space, limit = example.observation_space, _time_limit(example)
            action = convert.action_space(example.action_space)
        super().__init__(self.name, EnvSpec(convert.observation_space(space), action), space, limit)

    def make_new(self) -> Any:
        name = self.name.removeprefix("gymnasium:")
        try:
            env = self.make()
        except (gymnasium.error.Error, ImportError, TypeError, KeyError) as error:
            reason = str(error).partition(" was raised from")[0]
            raise ConfigError(f"cannot make {name}: {reason}") from error
        if not isinstance(env, gymnasium.Env):
            hint = "; for a vector environment, give it an argument named num_envs"
            raise ConfigError(
                f"{name} should make one gymnasium.Env, but made a {type(env).__name__}"
                + hint * isinstance(env, VectorEnv)
            )
        if id(env.unwrapped) in self._made:
            raise ConfigError(
                f"{name} returned the same environment twice, so the copies would share one "
                "simulator; make a new one in each call"
            )
        self._made[id(env.unwrapped)] = env.unwrapped
        return env

    def first_observation(self) -> Any:
        with self.make() as env:
            return env.reset(seed=0)[0]

    def open(self, seeds: Sequence[int]) -> "GymnasiumPool":
        make = self.make if self.processes else self.make_new
        plain: Callable[[], Any] = functools.partial(_Plain, make, self.info_names)
        makers, mode = [plain] * len(seeds), AutoresetMode.SAME_STEP
        if self.processes:
            # Forking a process that runs JAX can deadlock.
            makers = [functools.partial(_in_worker, os.getpid(), make) for make in makers]
            vector: Any = AsyncVectorEnv(makers, context="spawn", autoreset_mode=mode)
        else:
            vector = SyncVectorEnv(makers, autoreset_mode=mode)
        return GymnasiumPool(vector, mode, self.spec, list(seeds), self.info_names, self.processes)

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        try:
            with self.make() as env:
                drawn = env.render_mode == "rgb_array"
            with self.make(**{} if drawn else {"render_mode": "rgb_array"}) as env:
                obs, over = env.reset(seed=seed)[0], False
                while not over:
                    yield env.render()
                    action = act(self.spec.observation.pack(obs, np))
                    obs, _, terminated, truncated, _ = env.step(action[()])
                    over = terminated or truncated
        except (gymnasium.error.Error, NotImplementedError, TypeError) as error:
            raise ConfigError(f"{self.name} cannot render: {error}") from None

    @property
    def can_overlap(self) -> bool:
        return self.processes


@dataclasses.dataclass(eq=False)
class GymnasiumPool:
    """Implements `Pool`.

    An exception cannot cross compiled code. The pool keeps it, lets the chunk run out on blank
    steps, and raises it from `check`.
    """

    vector: Any
    mode: AutoresetMode
    spec: EnvSpec
    seed: int | list[int]
    info_names: Sequence[str]
    overlaps: bool = False  # it is an `AsyncVectorEnv`, which steps between `send` and `recv`
    error: BaseException | None = None

    def reset(self) -> np.ndarray:
        integers = convert.integer_leaves(self.vector.single_observation_space)
        obs = _checked(self.vector.reset(seed=self.seed)[0], integers)
        return self.spec.observation.pack(obs, np).copy()

    def step(self, action: Any) -> Result:
        return self._packed(self.vector.step(self._actions(action)))

    def blank_result(self) -> Result:
        # Where the next step resets, as in envpool, the final observation is the step's own.
        obs, rows = self.spec.observation, 1 if self.mode == AutoresetMode.NEXT_STEP else 2
        return blank(np.zeros((rows, self.vector.num_envs, *obs.shape), obs.dtype), self.info_names)

    def send(self, token: jax.Array, action: jax.Array) -> jax.Array:
        return io_callback(self._start, token, token, action) if self.overlaps else token

    def recv(self, token: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        shapes = token, self.blank_result()
        token, result = io_callback(self._finish, shapes, token, action)
        return token, unpacked(result)

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    def close(self) -> None:
        self.vector.close(**{"terminate": self.error is not None} if self.overlaps else {})

    def _actions(self, action: Any) -> np.ndarray:
        space = self.vector.single_action_space
        action = np.array(action, space.dtype)
        # Between two float64 bounds there may be no float32 number at all.
        return action.clip(space.low, space.high) if hasattr(space, "low") else action

    def _packed(self, result: Any) -> Result:
        (obs, table, kept), pack = self.blank_result(), self.spec.observation.pack
        batch, table[0], table[1], table[2], info = result
        table[3], obs[:] = table[1], pack(batch, np)
        if not (ended := table[1:3].any(0)).any():
            return obs, table, kept
        if self.mode == AutoresetMode.SAME_STEP:
            obs[1, ended] = self._final_obs(info, ended)
            info = info.get("final_info", {})
        for index in np.flatnonzero(ended) if kept else ():
            for name, x in picked(_info_of(info, index), self.info_names, (), np).items():
                kept[name][index] = x
        if self.mode == AutoresetMode.DISABLED:
            obs[0, ended] = pack(self.vector.reset(options={"reset_mask": ended})[0], np)[ended]
        return obs, table, kept

    def _final_obs(self, info: Mapping[str, Any], ended: np.ndarray) -> Any:
        final, pack = info.get("final_obs"), self.spec.observation.pack
        if final is None:
            raise ConfigError(
                f"{type(self.vector).__name__} resets in the same step, so its info should have "
                "'final_obs' when an episode ends"
            )
        if isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object):
            return [pack(final[index], np) for index in np.flatnonzero(ended)]
        return pack(final, np)[ended]

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            return call() if self.error is None else None
        except BaseException as error:
            self.error = error

    def _start(self, token: Any, action: Any) -> Any:
        self._guarded(lambda: self.vector.step_async(self._actions(action)))
        return token

    def _finish(self, token: Any, action: Any) -> Any:
        if self.overlaps:
            result = self._guarded(lambda: self._packed(self.vector.step_wait()))
        else:
            result = self._guarded(lambda: self.step(action))
        return token, result or self.blank_result()


def _info_of(info: Any, index: int) -> Any:
    """One environment's part of a vector's info. Flags under `_key` say which ones gave `key`."""
    if not isinstance(info, Mapping):
        batched = isinstance(info, list) or getattr(info, "shape", ()) != ()
        return info[index] if batched else info
    given = (key for key in info if f"_{key}" not in info or info[f"_{key}"][index])
    return {key: _info_of(info[key], index) for key in given}
