"""Brax (Freeman et al., 2021)."""

from typing import Any

import brax.envs

from jaxrl.envs.suites import Options, none_left
from jaxrl.envs.suites.physics import TIMING, Physics

_USUAL = {"episode_length": 1000, "action_repeat": 1}  # as in brax.envs.create


def names() -> list[str]:
    return list(brax.envs._envs)


def make(name: str, options: Options) -> tuple[Physics, Options]:
    timing = {x: options.pop(x) for x in TIMING if x in options}
    return adapt(brax.envs.get_environment(name, **options), timing)


def adapt(env: Any, options: Options) -> tuple[Physics, Options]:
    timing = {name: options.pop(name, usual) for name, usual in _USUAL.items()}
    none_left(options)
    return Physics(env, "sys", timing), {}
