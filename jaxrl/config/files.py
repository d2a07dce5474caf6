"""Configs to and from dicts and YAML files."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

from jaxrl.config import yaml_text
from jaxrl.config.base import GROUPS, Config
from jaxrl.config.registry import AGENTS
from jaxrl.errors import ConfigError, unknown


def by_name(settings: Mapping[Any, Any]) -> dict[str, Any]:
    named = {}
    for key, value in settings.items():
        name = str(key).strip().lower().replace("-", "_")
        if name in named:
            raise ConfigError(f"{name} is given twice")
        named[name] = value
    return named


def as_config(settings: Config | Mapping[str, Any], /, **changes: Any) -> Config:
    """A config from a dict with an "agent" entry, or from another config."""
    if isinstance(settings, Config):
        return settings.replace(**by_name(changes))
    if not isinstance(settings, Mapping):
        raise ConfigError(f"a config should map names to values, got {type(settings).__name__}")
    settings, changes = by_name(settings), by_name(changes)
    named = settings | changes
    if named.get("agent") is None:
        raise ConfigError(f"agent is missing; choose from {', '.join(sorted(AGENTS))}")
    agent = str(named["agent"]).lower()
    if agent not in AGENTS:
        error = unknown("agent", named["agent"], AGENTS)
        raise ConfigError(f"{error}. An agent of your own needs --import, or an import in Python")
    # A file may leave these two to the command, and is judged with them.
    completed = settings | {name: named.get(name) for name in ("agent", "env")}
    return AGENTS[agent].config.changed(completed, changes)


def read_file(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            content = yaml_text.parse(file.read(yaml_text.MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if content is None:
        raise ConfigError(f"{path}: the file has no settings")
    return content


def is_rllib(content: Any) -> bool:
    """Whether a file maps names to experiments, where ours maps settings to values."""
    if not isinstance(content, Mapping) or any(str(key).lower() == "agent" for key in content):
        return False
    if {"run", "num_workers", "train_batch_size"} & {str(key).lower() for key in content}:
        return True  # one with no experiment's name, which `from_rllib` explains
    inner = (str(key).lower() for x in content.values() if isinstance(x, Mapping) for key in x)
    return any(key in ("run", "env", "config", "stop") for key in inner)


def from_file(path: str | os.PathLike[str], settings: Any, changes: Mapping[str, Any]) -> Config:
    """The config of the `settings` that were read from a file; `changes` take precedence."""
    try:
        return as_config(settings, **changes)
    except ConfigError as error:
        # With changes, the fault need not be the file's.
        raise (error if changes else ConfigError(f"{path}: {error}")) from None


def plain(value: Any) -> Any:
    """A setting as YAML holds it. Python objects leave only a description, in angle brackets."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if hasattr(value, "init") and hasattr(value, "update"):
        return "<optax optimizer>"
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, functools.partial):
        return f"<{plain(value.func)[1:-1]} with {plain([value.args, value.keywords])}>"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):  # such as a Flax module
        names = [f.name for f in dataclasses.fields(value) if f.name not in ("parent", "name")]
        options = ", ".join(f"{name}={plain(getattr(value, name))}" for name in names)
        return f"<{type(value).__name__}({options})>"
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def is_own(value: Any) -> bool:
    """Whether a stored setting is what `plain` left of a Python object."""
    return isinstance(value, str) and value.startswith("<") and value.endswith(">")


def to_dict(config: Config) -> dict[str, Any]:
    return {name: plain(getattr(config, name)) for name in config.fields()}


def ungrouped(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With each entry of `loss_coefs` and `env_params` as a setting; the two list names."""
    groups = {group: settings.get(group) or {} for group in GROUPS}
    entries = {name: x for group in groups.values() for name, x in group.items()}
    return {**settings, **entries} | {group: sorted(names) for group, names in groups.items()}


def identity(config: Config) -> dict[str, Any]:
    """The settings that bear on what is learned, as YAML holds them."""
    return {name: x for name, x in to_dict(config).items() if name not in config.marked("free")}


def to_yaml(config: Config) -> str:
    return yaml_text.dump(to_dict(config))
