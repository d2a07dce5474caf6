"""From a config's `env` to the back end that runs it."""

import dataclasses
import importlib
import re
from typing import TYPE_CHECKING, Any, TypeAlias

from jaxrl.config import Config
from jaxrl.config.types import SUITES, suite_of
from jaxrl.deferred import deferred
from jaxrl.envs import atari, convert, envpool_pool, gymnasium_pool, reading, suites
from jaxrl.envs.base import HostSource
from jaxrl.envs.gymnasium_vector import VectorSource, makes_vectors
from jaxrl.errors import ConfigError, unknown

if TYPE_CHECKING:
    from jaxrl.envs.compiled import CompiledEnvs

Source: TypeAlias = "CompiledEnvs | HostSource"

# In the order in which a bare name is looked up.
_BACK_ENDS = {"gymnax": "gymnax_env", "envpool": "envpool_pool", "gymnasium": "gymnasium_pool"}


def _module(name: str) -> Any:
    # gymnax imports these to draw some games, and that takes seconds.
    with deferred("seaborn", "matplotlib", "matplotlib.pyplot", "matplotlib.colors"):
        return importlib.import_module(f"jaxrl.envs.{name}")


def locate(env: Any) -> tuple[str, Any]:
    """The back end, and `env` without its prefix."""
    if suite := suite_of(env):
        return suite, env
    if not isinstance(env, str):
        if isinstance(env, type) and hasattr(env, "default_params"):
            raise ConfigError(f"env should be an instance: {env.__name__}(), not the class")
        return "gymnax" if hasattr(env, "default_params") else "gymnasium", env
    prefix, colon, name = env.partition(":")
    if colon and prefix.lower() in SUITES:
        return prefix.lower(), name
    if colon and prefix.lower() not in _BACK_ENDS:
        raise unknown("environment prefix", prefix, [*_BACK_ENDS, *SUITES])
    name, back_ends = (name, [prefix.lower()]) if colon else (env, list(_BACK_ENDS))
    if name.endswith(("-v4", "-v5")):  # gymnax has no such name, so it need not be imported
        back_ends.sort(key="gymnax".__eq__)
    known: list[str] = []
    unavailable = None
    for back_end in back_ends:
        try:
            known += _module(_BACK_ENDS[back_end]).names()
        except ConfigError as error:
            unavailable = error
            continue
        if name in known:
            if back_end == "gymnasium" and not colon:
                gymnasium_pool.refuse_raw_atari(name, unavailable)
            return back_end, name
        if back_end == "envpool":
            atari.refuse_random_skip(name, envpool_pool.games())
    if unavailable:
        hint = f" (otherwise: {unknown('environment', name, known)})" if known else ""
        raise ConfigError(f"cannot look for {name!r}: {unavailable}{hint}")
    raise unknown("environment", name, known)


def is_atari(name: str) -> bool:
    """Whether a bare or prefixed name is one of envpool's Atari games."""
    name = name.removeprefix("envpool:")
    # Other names need not wait for envpool, nor have it installed.
    if not re.fullmatch(r".*(-v5|(NoFrameskip|Deterministic)-v[04])", name):
        return False
    try:
        return name in atari.aliases(envpool_pool.games())
    except ConfigError:
        return False


def find_env(config: Config) -> Source:
    back_end, env = locate(config.env)
    options = dict(config.env_kwargs)
    if not (back_end == "envpool" and is_atari(env)):
        config.refuse_unused("outside envpool's Atari games", "image_size")
    elif config.image_size is not None:
        if {"img_height", "img_width"} & options.keys():
            raise ConfigError("image_size and env_kwargs both set the image's size; keep one")
        options["img_height"], options["img_width"] = config.image_size
    if back_end != "gymnasium":
        config.refuse_unused(f"on {back_end} environments", "env_processes")

    if back_end in ("envpool", "gymnasium"):
        config.refuse_unused(f"on {back_end}; use env_kwargs", "env_params", "randomize")

    source: Source
    critic_only = config.critic_only
    if back_end == "gymnax" or back_end in SUITES:
        config.refuse_unused(f"on {back_end} environments", "pools")
        name = ""
        if back_end in SUITES:
            name, env, options = suites.load(back_end, env, options)
        source = compiled = _module("compiled").CompiledEnvs(env, options, name)
        compiled.vary(tuple(config.env_params), config.randomize)
        critic_only = compiled.critic_only if critic_only is None else critic_only
    elif back_end == "envpool":
        source = envpool_pool.EnvpoolSource(env, options)
    elif makes_vectors(env, options):
        config.refuse_unused("on your own vector environment", "env_processes")
        source = VectorSource(env, options)
    else:
        source = gymnasium_pool.GymnasiumSource(env, options, config.env_processes)

    spec = dataclasses.replace(source.spec, mask=convert.find_mask(source.spec, config.action_mask))
    observation = reading.read(spec, source.space, source.first_observation, config)
    hidden = convert.find_critic_only(spec, critic_only or ())
    source.spec = dataclasses.replace(spec, observation=observation, critic_only=hidden)
    source.track_info(config.info_metrics)
    return source
