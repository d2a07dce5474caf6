"""envpool, called from compiled code through its XLA interface: no Python runs per step."""

import contextlib
import functools
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.envs import atari, convert
from jaxrl.envs.base import HostSource, Result, TimeStep
from jaxrl.envs.host import blank, time_step
from jaxrl.envs.info import picked
from jaxrl.errors import ConfigError, unknown
from jaxrl.spaces import EnvSpec

_DEBIAN_PACKAGES = {"libEGL": "libegl1", "libOpenGL": "libopengl0", "libGLdispatch": "libglvnd0"}
_OURS = {
    "num_envs": "num_envs",
    "batch_size": "num_envs",
    "seed": "seed",
    "env_seed": "seed",
    "reward_clip": "clip_rewards",
}
# envpool does not check these, and crashes the process on a value below 1.
_POSITIVE = ("noop_max", "frame_skip", "stack_num", "img_height", "img_width", "max_episode_steps")
_MINIGRID_CODES = (11, 6, 4)  # of objects, colours and states; its space says 0 to 255


def load() -> Any:
    """The envpool module, or an error that says what to install."""
    try:
        import envpool
    except ImportError as error:
        if library := re.search(r"(lib[\w+-]+)\.so", str(error)):
            packages = {"libegl1", "libopengl0", _DEBIAN_PACKAGES.get(library[1], "libegl1")}
            raise ConfigError(
                f"envpool cannot load the system library {library[0]}; on Debian or Ubuntu, run "
                f"`apt-get install {' '.join(sorted(packages))}`"
            ) from None
        if error.name == "envpool":
            raise ConfigError(
                "envpool is not installed; run `pip install '.[envpool]'` in jaxrl's folder"
            ) from None
        raise
    return envpool


@functools.cache
def games() -> list[str]:
    load()
    from envpool.atari.registration import atari_game_list

    return ["".join(word.capitalize() for word in rom.split("_")) for rom in atari_game_list]


def names() -> list[str]:
    return [*load().list_all_envs(), *atari.aliases(games())]


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered by casting")
        yield


class EnvpoolSource(HostSource):
    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.task, protocol = atari.aliases(games()).get(name, (name, {}))
        self.options = protocol | _checked(self.task, options)
        with _quiet():
            try:
                described = load().make_spec(self.task, **self.options)
            except ValueError as error:
                raise ConfigError(f"env_kwargs do not suit {name}: {error}") from None
            space = described.gymnasium_observation_space
            action = convert.action_space(described.gymnasium_action_space)
        if described.config.max_num_players > 1:
            raise ConfigError(f"{name} has several players; jaxrl trains one")
        if getattr(described.config, "auto_reset", False):
            raise ConfigError(f"{name} hides its final observations; use it without AutoReset")
        stack = self.options["stack_num"] if protocol else 1
        spec = EnvSpec(convert.observation_space(space), action, bool(protocol), stack)
        if name.startswith(("MiniGrid-", "BabyAI-")):
            codes = np.broadcast_to(_MINIGRID_CODES, space["image"].shape)
            image = gymnasium.spaces.MultiDiscrete(codes)
            space = gymnasium.spaces.Dict({**space.spaces, "image": image})
        super().__init__(f"envpool:{name}", spec, space, described.config.max_episode_steps)

    def _single(self, seed: int = 0, **options: Any) -> Any:
        with _quiet():
            pool = load().make_gymnasium(self.task, seed=[seed], **self.options | options)
            _ = pool.observation_space, pool.action_space  # built on first use, with warnings
        return pool

    def refuse_ignored_options(self) -> None:
        # Every task accepts a time limit, but some never look at it.
        if "max_episode_steps" in self.options and not self.spec.atari:
            pool = self._single(max_episode_steps=2)
            pool.reset()
            pool.action_space.seed(0)
            action = np.asarray(pool.action_space.sample())[None]
            if not any(np.any(pool.step(action)[2:4]) for _ in range(3)):
                raise ConfigError(
                    f"{self.name} ignores max_episode_steps; every gymnasium environment takes it"
                )

    def track_info(self, names: tuple[str, ...]) -> None:
        super().track_info(names)
        if names:
            picked(self._single().reset()[1], names, (1,), np)

    def first_observation(self) -> Any:
        return jax.tree.map(lambda x: x[0], self._single().reset()[0])

    def open(self, seeds: Sequence[int]) -> "EnvpoolPool":
        # Stacking on the device moves a quarter of the bytes.
        options = self.options | ({"stack_num": 1} if self.spec.atari else {})
        # envpool counts the machine's cores, of which a scheduler may have granted only a few.
        options.setdefault("num_threads", min(len(seeds), len(os.sched_getaffinity(0))))
        with _quiet():
            pool = load().make_gymnasium(self.task, num_envs=len(seeds), seed=seeds, **options)
            return EnvpoolPool(pool, self.spec, self.info_names)

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        pool = self._single(seed % 2**31, render_mode="rgb_array")
        obs, over, ended, first = pool.reset()[0], False, False, False
        while not over:
            try:
                yield pool.render()[0]
            except RuntimeError as error:
                raise ConfigError(f"{self.name} cannot render here: {error}") from None
            action = act(self.spec.observation.pack(obs, np)[0], first)
            obs, _, terminated, truncated, info = pool.step(action[None])
            first, ended = ended, terminated[0]  # a new life opens one step after the last
            over = truncated[0] or (info["terminated"] if self.spec.atari else terminated)[0]


def _checked(task: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if not options:
        return {}
    defaults = load().make_spec(task).config._asdict()
    checked = {}
    for name, value in options.items():
        if name in _OURS:
            raise ConfigError(f"env_kwargs cannot set {name}; use the setting {_OURS[name]}")
        if name not in defaults:
            raise unknown("env_kwargs option", name, defaults)
        kind = type(defaults[name])
        if kind in (int, float) and type(value) in (int, float) and value % 1 == 0:
            value = kind(value)
        if not isinstance(value, kind) or (name in _POSITIVE and value < 1):
            wanted = "a positive int" if name in _POSITIVE else kind.__name__
            raise ConfigError(f"env_kwargs option {name} should be {wanted}, got {value!r}")
        checked[name] = value
    return checked


class EnvpoolPool:
    """Implements `Pool`.

    envpool's calls know their pool, and only pass their handle through. So one token can stand
    in for the handles of all pools, which fixes the order of the calls between them.
    """

    def __init__(self, pool: Any, spec: EnvSpec, info_names: Sequence[str]) -> None:
        self.pool, self.spec, self.info_names = pool, spec, info_names
        actions = pool.spec.action_array_spec
        self.action_dtype = next(actions[x].dtype for x in actions if not x.endswith("env_id"))
        # MuJoCo reads and writes float64, whatever size of buffer JAX was told to give it.
        with jax.enable_x64(True):
            try:
                _, self._recv, self._send, _ = pool.xla()
            except RuntimeError as error:
                raise ConfigError(f"envpool cannot compile this environment: {error}") from None
        _ = pool.observation_space  # built on first use, with warnings that the caller silences

    def reset(self) -> np.ndarray:
        obs = self.spec.observation.pack(self.pool.reset()[0], np)
        return np.concatenate([obs] * self.spec.frame_stack, 1) if self.spec.atari else obs

    def step(self, action: np.ndarray) -> Result:
        obs, *outcome, info = self.pool.step(action.astype(self.action_dtype))
        table = np.array([*outcome, self._finished(outcome[1], info)], np.float32)
        entries = picked(info, self.info_names, table[0].shape, np)
        return self.spec.observation.pack(obs, np)[None], table, entries

    def blank_result(self) -> Result:
        shape, count = self.spec.observation.shape, len(self.pool)
        if self.spec.atari:
            shape = (shape[0] // self.spec.frame_stack, *shape[1:])
        obs = np.zeros((1, count, *shape), self.spec.observation.dtype)
        return blank(obs, self.info_names)

    def send(self, token: jax.Array, action: jax.Array) -> jax.Array:
        with jax.enable_x64(True):
            return self._send(token, action.astype(self.action_dtype))

    def recv(self, token: jax.Array, action: jax.Array) -> tuple[jax.Array, TimeStep]:
        with jax.enable_x64(True):
            token, (obs, reward, terminated, truncated, info) = self._recv(token)
            obs, reward = self.spec.observation.pack(obs), reward.astype(jnp.float32)
            entries = picked(info, self.info_names, reward.shape, jnp)
        finished = self._finished(terminated, info)
        step = time_step(obs, None, reward, terminated, truncated, finished)
        return token, step._replace(info=entries)

    def check(self) -> None:
        """envpool's environments do not raise."""

    def close(self) -> None:
        # Its threads end when the last reference goes.
        self.pool = self._send = self._recv = None

    def _finished(self, terminated: Any, info: Mapping[str, Any]) -> Any:
        return info["terminated"] > 0 if self.spec.atari else terminated
