"""Craftax (Matthews et al., 2024). It has gymnax's older step, which `one_flag.py` adapts."""

from typing import Any

from craftax.craftax_env import make_craftax_env_from_name

from jaxrl.envs.suites import Options


def names() -> list[str]:
    games, views = ("Craftax", "Craftax-Classic"), ("Symbolic", "Pixels")
    return [f"{game}-{view}-v1" for game in games for view in views]


def make(name: str, options: Options) -> tuple[Any, Options]:
    return make_craftax_env_from_name(name, auto_reset=False), options
