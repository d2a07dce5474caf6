"""Other suites of JAX environments. Each module here adapts one, and imports it.

A module has `names()`, `make(name, options)` and `adapt(env, options)`. The last two return the
adapted environment, and the options that are left for its parameters.
"""

import importlib
from collections.abc import Mapping
from typing import Any

from jaxrl.config.types import SUITES, suite_of
from jaxrl.errors import ConfigError, unknown

Options = dict[str, Any]
_THEIR_JOBS = ("AutoReset", "Vmap", "EpisodeWrapper")  # in the names of wrappers


def module(suite: str) -> Any:
    try:
        return importlib.import_module(f"jaxrl.envs.suites.{suite}")
    except ModuleNotFoundError as error:
        if error.name != SUITES[suite]:
            raise
        raise ConfigError(
            f"{suite} is not installed; run `pip install '.[{suite}]'` in jaxrl's folder"
        ) from None


def load(suite: str, env: Any, options: Mapping[str, Any]) -> tuple[str, Any, Options]:
    """The name, the adapted environment and the options for its parameters."""
    adapter = module(suite)
    if isinstance(env, str) and env not in adapter.names():
        raise unknown(f"{suite} environment", env, adapter.names())
    first = env[0] if isinstance(env, tuple) else env
    name = f"{suite}:{env if isinstance(env, str) else type(first).__name__}"
    _refuse_wrappers(first)
    try:
        made, left = (adapter.make if isinstance(env, str) else adapter.adapt)(env, dict(options))
    except ConfigError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"cannot make {name}: {' '.join(str(error).split())[:300]}") from error
    return name, made, left


def _refuse_wrappers(env: Any) -> None:
    while suite_of(env):
        if any(job in type(env).__name__ for job in _THEIR_JOBS):
            raise ConfigError(
                f"pass the environment without its {type(env).__name__}: jaxrl batches, limits "
                "and resets it itself"
            )
        env = vars(env).get("env", vars(env).get("_env"))


def none_left(options: Options) -> None:
    """An object has been made already, so it takes no options of its constructor."""
    for name in options:
        raise ConfigError(f"env_kwargs cannot set {name} in an environment that is made already")
