"""RLlib's `env`, `env_config` and preprocessing."""

import re
from typing import Any

from jaxrl.config import Config
from jaxrl.config import types as t
from jaxrl.config.fields import validated
from jaxrl.envs.lookup import find_env, is_atari, locate
from jaxrl.errors import ConfigError
from jaxrl.rllib.keys import Keys
from jaxrl.spaces import Box, EnvSpec

_RETIRED = {"CartPole-v0": ("CartPole-v1", 200), "Pendulum-v0": ("Pendulum-v1", None)}


def environment(keys: Keys, other: Any, more_options: Any) -> tuple[dict[str, Any], EnvSpec]:
    """`other` takes the place of the file's environment, and `more_options` add to its own."""
    name = keys.take("env", str)
    if (name := name if other is None else validated("env", str, other)) is None:
        raise ConfigError("env is missing")
    env, limit = _RETIRED.get(name, (name.removeprefix("ale_py:"), None))
    if (old := re.fullmatch(r"(\w+)-(v0|v4)", env)) and is_atari(f"{old[1]}NoFrameskip-v4"):
        env = f"{old[1]}NoFrameskip-{old[2]}"
        keys.notes.append(f"{name} skips a random number of frames; here it is always 4")
    elif name in _RETIRED:
        keys.notes.append(f"{name} runs as {env}, with its own time limit")

    options, size = keys.group("env_config."), None
    if limit := keys.take("horizon", t.Count, limit):
        options["max_steps_in_episode" if locate(env)[0] == "gymnax" else "max_episode_steps"] = (
            limit
        )
    if is_atari(env):
        size = keys.take("model.dim", t.Count, 84)
        keys.choose("model.grayscale", True)
        keys.choose("model.framestack", True)
        # With a skip of 1 in the emulator, RLlib's wrappers skip 4 themselves.
        if (skip := options.pop("frameskip", 1)) != 1:
            options["frame_skip"] = skip
    else:
        keys.no_effect("outside Atari", "model.dim", "model.grayscale", "model.framestack")
    keys.choose("model.zero_mean", False)

    options |= Config.checked("env_kwargs", more_options)
    settings: dict[str, Any] = {"env": env, "env_kwargs": options, "image_size": size}
    spec = find_env(Config(**settings)).spec
    if spec.mask:
        raise ConfigError(
            f"RLlib's default model does not mask; write {env}'s config in jaxrl's keys"
        )
    # Actions are always clipped, and -1 and 1 stand for the bounds.
    action = spec.action
    rescaled = isinstance(action, Box) and (set(action.low), set(action.high)) != ({-1}, {1})
    normalized = keys.choose("normalize_actions", *[True] if rescaled else [True, False])
    clips_anyway = normalized or not isinstance(action, Box)
    keys.choose("clip_actions", *[True, False] if clips_anyway else [True])
    signs = keys.choose("clip_rewards", spec.atari, not spec.atari)
    return settings | {"clip_rewards": signs}, spec
