"""A gymnax environment's parameters: setting them, and finding out what depends on them."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

from jaxrl.errors import ConfigError, unknown

_LIMITS = ("max_steps_in_episode", "max_timesteps")


def make(env: Any, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """Give each option to the environment's parameters or to its constructor."""
    name, arguments = env, []
    if isinstance(name, str):
        env = gymnax.make(name)[0]
        arguments = list(inspect.signature(type(env)).parameters)
    fields = [field.name for field in dataclasses.fields(env.default_params)]
    for option in options:
        if option not in fields + arguments:
            raise unknown("env_kwargs option", option, fields + arguments)
    try:
        if given := {key: value for key, value in options.items() if key in arguments}:
            env = gymnax.make(name, **given)[0]
        params = env.default_params
        changes = {
            key: _like(getattr(params, key), options[key]) for key in fields & options.keys()
        }
    except (TypeError, ValueError) as error:
        raise ConfigError(f"env_kwargs do not suit {type(env).__name__}: {error}") from None
    return env, dataclasses.replace(params, **changes)


def _like(default: Any, value: Any) -> Any:
    if isinstance(default, int | float):
        number = float(value)
        return type(default)(number) if number.is_integer() else number
    return jnp.asarray(value, default.dtype) if isinstance(default, jax.Array) else value


def limit_name(params: Any) -> str | None:
    return next((name for name in _LIMITS if getattr(params, name, None) is not None), None)


def time_limit(params: Any) -> Any:
    return getattr(params, limit_name(params) or "", math.inf)


def extended(params: Any, steps: int) -> Any:
    """`params` with a time limit that is `steps` later."""
    name = limit_name(params)
    return dataclasses.replace(params, **{name: time_limit(params) + steps}) if name else params


def bears_on(function: Callable[[Any], Any], params: Any, name: str) -> bool:
    """Whether the result of `function(params)` is computed from the parameter `name`."""
    try:
        trace = jax.make_jaxpr(lambda x: function(dataclasses.replace(params, **{name: x})))
        jaxpr = trace(getattr(params, name)).jaxpr
    except Exception:  # Python code needs its value, or it is no array
        return True
    return not jaxpr.invars or any(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1])
