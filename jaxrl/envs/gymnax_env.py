"""gymnax itself: its names, and the halves of its step."""

import importlib.metadata
from collections.abc import Callable
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment

from jaxrl.envs.parameters import extended
from jaxrl.envs.resets import Advanced, Resettable
from jaxrl.errors import ConfigError
from jaxrl.types import Tree


def check_installation() -> None:
    if not hasattr(Environment, "is_truncated"):
        owners = {*importlib.metadata.packages_distributions().get("gymnax", ())} - {"gymnax"}
        culprit = " or ".join(sorted(owners)) or "a package such as stable-gymnax"
        raise ConfigError(
            f"the gymnax at {gymnax.__file__} is older than 1.0, or {culprit} has overwritten its "
            "files; uninstall that, then run `pip install --force-reinstall --no-deps gymnax`"
        )


def names() -> list[str]:
    return list(gymnax.registered_envs)


def is_stock(env: Any) -> bool:
    """A wrapper, or a subclass with its own `step` or `reset`, has to be called through them."""
    return all(getattr(type(env), x, None) is getattr(Environment, x) for x in ("step", "reset"))


class Stock(Resettable):
    """An environment that `is_stock`. With `limit_terminates`, its `terminated` holds the clock."""

    def __init__(self, env: Environment, limit_terminates: bool) -> None:
        self._env, self._limit_terminates = env, limit_terminates

    def reset(self, key: jax.Array, params: Any) -> tuple[Tree, Tree]:
        return self._env.reset(key, params)

    def advance(self, key: jax.Array, state: Tree, action: jax.Array, params: Any) -> Advanced:
        given, env = (key, state, action), self._env
        obs, new, reward, terminated, info = env.step_env(*given, params)
        result = Advanced(obs, new, reward, terminated, env.is_truncated(new, params), info)
        return (
            clock_apart(result, env.step_env, given, params) if self._limit_terminates else result
        )

    def observation_space(self, params: Any) -> Any:
        return self._env.observation_space(params)

    def action_space(self, params: Any) -> Any:
        return self._env.action_space(params)


def clock_apart(result: Advanced, step: Callable[..., Tree], given: Tree, params: Any) -> Advanced:
    """`result`, with a termination that comes from the time limit alone as a truncation.

    It is the clock alone if the episode would go on under a later limit. XLA shares nearly all of
    this second step with the first.
    """
    terminated, later = (
        jnp.asarray(x, bool) for x in (result.terminated, step(*given, extended(params, 1))[3])
    )
    truncated = jnp.logical_or(result.truncated, terminated & ~later)
    return result._replace(terminated=terminated & later, truncated=truncated)
