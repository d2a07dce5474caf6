"""A user's own `gymnasium.vector.VectorEnv`, such as a batched simulator."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from jaxrl.envs import convert
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_pool import GymnasiumPool, GymnasiumSource, name_of
from jaxrl.errors import ConfigError
from jaxrl.spaces import EnvSpec


def makes_vectors(env: Any, options: Mapping[str, Any]) -> bool:
    """Whether `env` is a function that waits to be told how many environments to make."""
    single = isinstance(env, type) and issubclass(env, gymnasium.Env)
    if isinstance(env, str) or single or "num_envs" in options:
        return False
    return "num_envs" in inspect.signature(env).parameters


class VectorSource(GymnasiumSource):
    """Each pool is one of the user's vector environments."""

    def __init__(self, env: Callable[..., VectorEnv], options: Mapping[str, Any]) -> None:
        self.make, self.processes = functools.partial(env, **options), False
        self.name = f"gymnasium:{name_of(env)}"
        with contextlib.closing(self._vector(1)) as one:
            space, action = one.single_observation_space, one.single_action_space
            spec = EnvSpec(convert.observation_space(space), convert.action_space(action))
            limit = getattr(one.spec, "max_episode_steps", None)
        HostSource.__init__(self, self.name, spec, space, limit)

    def first_observation(self) -> Any:
        with contextlib.closing(self._vector(1)) as one:
            return jax.tree.map(lambda x: np.array(x[0]), one.reset(seed=0)[0])

    def open(self, seeds: Sequence[int]) -> GymnasiumPool:
        # Not all of them take a list. They count up from one seed, so pools must start far apart.
        seed = int(np.random.SeedSequence(list(seeds)).generate_state(1)[0]) % 2**30
        vector = self._vector(len(seeds))
        return GymnasiumPool(vector, _reset_mode(vector), self.spec, seed, self.info_names)

    def render_episode(self, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
        raise ConfigError(
            f"{self.name} is a vector environment; to record a video, pass a single one as env"
        )

    def _vector(self, count: int) -> VectorEnv:
        try:
            vector = self.make(num_envs=count)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise ConfigError(f"cannot make {self.name}: {error}") from error
        if not isinstance(vector, VectorEnv):
            raise ConfigError(
                f"{self.name} takes num_envs, so it should make a gymnasium.vector.VectorEnv, but "
                f"made a {type(vector).__name__}"
            )
        if vector.num_envs != count:
            raise ConfigError(f"{self.name} got num_envs={count}, but made {vector.num_envs}")
        _reset_mode(vector)
        return vector


def _reset_mode(vector: VectorEnv) -> AutoresetMode:
    """A wrong guess would put resets among the transitions, and nothing would show it."""
    try:
        return AutoresetMode(vector.metadata["autoreset_mode"])
    except (KeyError, ValueError):
        raise ConfigError(
            f"{type(vector).__name__} should say when it resets: set its "
            "metadata['autoreset_mode'] to a gymnasium.vector.AutoresetMode"
        ) from None
