"""Navix (Pignatelli et al., 2024)."""

from typing import Any

import gymnasium
import jax
import navix
import numpy as np
from navix.environments.environment import MAX_CATEGORICAL_VALUE

from jaxrl.envs.resets import Advanced, NoParams, Resettable
from jaxrl.envs.suites import Options, none_left
from jaxrl.errors import unknown
from jaxrl.types import Tree

_VIEWS = [x + y for x in ("symbolic", "categorical", "rgb") for y in ("", "_first_person")]


def names() -> list[str]:
    return list(navix.registry())


def make(name: str, options: Options) -> tuple[Resettable, Options]:
    if isinstance(view := options.get("observation_fn"), str):
        if view not in _VIEWS:
            raise unknown("observation_fn", view, _VIEWS)
        options["observation_fn"] = getattr(navix.observations, view)
    return adapt(navix.make(name, **options), {})


def adapt(env: Any, options: Options) -> tuple[Resettable, Options]:
    none_left(options)
    return Navix(env), {}


class Navix(Resettable):
    default_params = NoParams()

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, key: jax.Array, params: NoParams) -> tuple[Tree, Tree]:
        step = self._env.reset(key)
        return step.observation, step

    def advance(self, key: jax.Array, state: Tree, action: jax.Array, params: NoParams) -> Advanced:
        # Navix resets in the step after an ending. Given a constant, XLA drops that branch.
        step = self._env.step(state.replace(step_type=np.int32(0)), action)
        ending = step.is_termination(), step.is_truncation()
        return Advanced(step.observation, step, step.reward, *ending, step.info)

    def observation_space(self, params: NoParams) -> Any:
        space = self._env.observation_space
        high = np.asarray(space.maximum).item()
        if self._env.observation_fn is navix.observations.symbolic_first_person:
            high = MAX_CATEGORICAL_VALUE - 1  # it is declared like a picture
        low = np.asarray(space.minimum).item()
        return gymnasium.spaces.Box(low, high, space.shape, np.dtype(space.dtype).type)

    def action_space(self, params: NoParams) -> Any:
        return gymnasium.spaces.Discrete(int(self._env.action_space.n))

    def time_limit(self, params: NoParams) -> int:
        return self._env.max_steps
