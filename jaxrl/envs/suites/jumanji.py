"""Jumanji (Bonnet et al., 2024)."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import jumanji
import numpy as np
from jumanji import specs

from jaxrl.envs import convert
from jaxrl.envs.resets import Advanced, NoParams, Resettable
from jaxrl.envs.suites import Options, none_left
from jaxrl.types import Tree

_MOST_SYMBOLS = 256  # an integer with more values is a count, such as the time


def names() -> list[str]:
    return sorted(jumanji.registered_environments())


def make(name: str, options: Options) -> tuple[Resettable, Options]:
    return adapt(jumanji.make(name, **options), {})


def adapt(env: Any, options: Options) -> tuple[Resettable, Options]:
    none_left(options)
    return Jumanji(env), {}


class Jumanji(Resettable):
    """A task of several agents is one agent that makes all their choices for their total reward."""

    default_params = NoParams()

    def __init__(self, env: Any) -> None:
        self._env, self._joint = env, None
        self._observations, self._actions = _space(env.observation_spec), _space(env.action_spec)
        mask = getattr(self._observations, "spaces", {}).get("action_mask")
        if mask is None or not self._actions.shape:
            return
        low, high = convert.bounds(self._actions)
        if mask.shape[:-1] == low.shape:  # a row for each agent
            self._actions = gymnasium.spaces.MultiDiscrete(np.full(low.shape, mask.shape[-1]))
        elif mask.shape == tuple(high + 1):  # it allows combinations, so they become one choice
            self._joint, self._actions = mask.shape, gymnasium.spaces.Discrete(np.prod(mask.shape))

    def reset(self, key: jax.Array, params: NoParams) -> tuple[Tree, Tree]:
        state, step = self._env.reset(key)
        return step.observation, state

    def advance(self, key: jax.Array, state: Tree, action: jax.Array, params: NoParams) -> Advanced:
        if self._joint:
            action = jnp.stack(jnp.unravel_index(action, self._joint))
        state, step = self._env.step(state, action.astype(self._env.action_spec.dtype))
        terminated = step.last() & jnp.all(step.discount == 0)
        ending = terminated, step.last() & ~terminated
        return Advanced(step.observation, state, jnp.sum(step.reward), *ending, step.extras or {})

    def observation_space(self, params: NoParams) -> Any:
        return self._observations

    def action_space(self, params: NoParams) -> Any:
        return self._actions

    def time_limit(self, params: NoParams) -> int | None:
        return getattr(self._env, "time_limit", None)


def _space(spec: Any) -> Any:
    if not isinstance(spec, specs.Array):
        return gymnasium.spaces.Dict({name: _space(x) for name, x in spec._specs.items()})
    if isinstance(spec, specs.DiscreteArray) and spec.num_values <= _MOST_SYMBOLS:
        return gymnasium.spaces.Discrete(int(spec.num_values))
    if not isinstance(spec, specs.BoundedArray):
        return gymnasium.spaces.Box(-np.inf, np.inf, spec.shape)
    low, high = (np.broadcast_to(x, spec.shape) for x in (spec.minimum, spec.maximum))
    return gymnasium.spaces.Box(low, high, spec.shape, np.dtype(spec.dtype).type)
