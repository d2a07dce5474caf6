"""XLand-MiniGrid (Nikulin et al., 2024)."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import numpy as np
import xminigrid
from xminigrid.core.constants import NUM_COLORS, NUM_TILES

from jaxrl.envs.resets import Advanced, Resettable
from jaxrl.envs.suites import Options
from jaxrl.errors import ConfigError
from jaxrl.types import Tree


def names() -> list[str]:
    return list(xminigrid.registered_environments())


def make(name: str, options: Options) -> tuple[Resettable, Options]:
    return adapt(xminigrid.make(name), options)


def adapt(env: Any, options: Options) -> tuple[Resettable, Options]:
    """`env` is the pair that `xminigrid.make` gives, or its first half."""
    env, params = env if isinstance(env, tuple) else (env, env.default_params())
    return XMiniGrid(env, params), options


class XMiniGrid(Resettable):
    def __init__(self, env: Any, params: Any) -> None:
        self._env, self.default_params = env, params

    def reset(self, key: jax.Array, params: Any) -> tuple[Tree, Tree]:
        step = self._env.reset(params, key)
        return step.observation, step

    def advance(self, key: jax.Array, state: Tree, action: jax.Array, params: Any) -> Advanced:
        step = self._env.step(params, state, action)
        terminated = step.last() & (step.discount == 0)
        ending = terminated, step.last() & ~terminated
        return Advanced(step.observation, step, step.reward, *ending, {"success": terminated})

    def observation_space(self, params: Any) -> Any:
        return _space(jax.eval_shape(lambda: self.reset(jax.random.key(0), params)[0]))

    def action_space(self, params: Any) -> Any:
        return gymnasium.spaces.Discrete(self._env.num_actions(params))

    def time_limit(self, params: Any) -> int:
        return params.max_steps

    def check_fixed(self, params: Any) -> None:
        if hasattr(params, "ruleset") and not np.any(params.ruleset.goal):
            raise ConfigError(
                "this XLand environment has no goal; give it a ruleset in env_kwargs, or draw one "
                "for each episode with randomize"
            )


def _space(obs: Tree) -> Any:
    """Its wrappers add entries, and it declares only their shapes."""
    if isinstance(obs, Mapping):
        return gymnasium.spaces.Dict({name: _space(x) for name, x in obs.items()})
    if obs.ndim == 3 and obs.shape[-1] == 2:
        return gymnasium.spaces.MultiDiscrete(np.broadcast_to((NUM_TILES, NUM_COLORS), obs.shape))
    if obs.ndim == 3 and obs.dtype == np.uint8:
        return gymnasium.spaces.Box(0, 255, obs.shape, np.uint8)
    return gymnasium.spaces.Box(-np.inf, np.inf, obs.shape)
