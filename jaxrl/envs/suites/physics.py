"""What Brax and MuJoCo Playground share: a `State` with one `done`, and no time limit in it."""

import copy
import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import lax

from jaxrl.config.fields import validated
from jaxrl.config.types import Count
from jaxrl.envs.resets import Advanced, Resettable, Timed, typed_like
from jaxrl.types import Tree

TIMING = ("episode_length", "action_repeat")


class PhysicsParams(struct.PyTreeNode):
    model: Tree  # Brax's `System` or MJX's `Model`; None if the environment has neither


class Physics(Resettable):
    """`model_name` is the attribute in which the environment keeps its model."""

    def __init__(self, env: Any, model_name: str, timing: Mapping[str, Any]) -> None:
        self._env, self._model_name = env, model_name
        self._length, self._repeat = (validated(x, Count, timing[x]) for x in TIMING)
        self.default_params = PhysicsParams(getattr(env.unwrapped, model_name, None))
        self._reset, self._step = jax.jit(env.reset), jax.jit(env.step)  # each is traced once

    @functools.cached_property
    def _example(self) -> Tree:
        return self._reset.eval_shape(jax.random.key(0)).obs

    @property
    def critic_only(self) -> tuple[str, ...]:  # type: ignore[override]
        entries = self._example if isinstance(self._example, Mapping) else ()
        return tuple(name for name in entries if name.startswith("privileged"))

    def reset(self, key: jax.Array, params: PhysicsParams) -> tuple[Tree, Timed]:
        state = self._reset(key) if self._is_usual(params) else self._on(params).reset(key)
        return state.obs, Timed(state, jnp.int32(0))

    def advance(
        self, key: jax.Array, state: Timed, action: jax.Array, params: PhysicsParams
    ) -> Advanced:
        step = self._step if self._is_usual(params) else jax.jit(self._on(params).step)

        def once(inner: Tree, _: None) -> tuple[Tree, Tree]:
            new = typed_like(inner, step(inner, action))
            return new, (new.reward, new.done)

        new, (rewards, ends) = lax.scan(once, state.state, length=self._repeat)
        time = state.time + self._repeat
        ending = (ends != 0).any(), time >= self._length
        return Advanced(new.obs, Timed(new, time), rewards.sum(), *ending, new.info | new.metrics)

    def observation_space(self, params: PhysicsParams) -> Any:
        def space(obs: Tree) -> Any:
            if isinstance(obs, Mapping):
                return gymnasium.spaces.Dict({name: space(x) for name, x in obs.items()})
            return gymnasium.spaces.Box(-np.inf, np.inf, obs.shape)

        return space(self._example)

    def action_space(self, params: PhysicsParams) -> Any:
        return gymnasium.spaces.Box(-1, 1, (self._env.action_size,))

    def time_limit(self, params: PhysicsParams) -> int:
        return -(-self._length // self._repeat)

    def _is_usual(self, params: PhysicsParams) -> bool:
        return params.model is self.default_params.model

    def _on(self, params: PhysicsParams) -> Any:
        """A copy with another model. Neither suite takes its model as an argument."""
        env = inner = copy.copy(self._env)
        while "env" in vars(inner):
            inner.env = inner = copy.copy(inner.env)
        setattr(inner, self._model_name, params.model)
        return env
