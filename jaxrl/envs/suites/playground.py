"""MuJoCo Playground (Zakka et al., 2025)."""

from typing import Any

from mujoco_playground import registry

from jaxrl.envs.suites import Options, none_left
from jaxrl.envs.suites.physics import TIMING, Physics
from jaxrl.errors import ConfigError


def names() -> list[str]:
    return list(registry.ALL_ENVS)


def make(name: str, options: Options) -> tuple[Physics, Options]:
    _check_impl(options.setdefault("impl", "jax"))
    return adapt(registry.load(name, config_overrides=options), {})


def adapt(env: Any, options: Options) -> tuple[Physics, Options]:
    _check_impl(env.mjx_model.impl.value)
    config = env.unwrapped._config
    timing = {name: options.pop(name, config.get(name)) for name in TIMING}
    none_left(options)
    return Physics(env, "_mjx_model", timing), {}


def _check_impl(impl: str) -> None:
    if impl != "jax":
        raise ConfigError(
            f"Playground needs impl='jax' here, not {impl!r}, whose environments share buffers and "
            "so cannot be reset one by one"
        )
