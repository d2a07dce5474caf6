"""A run directory: who may write to it, and its record of the run."""

import contextlib
import dataclasses
import fcntl
import functools
import importlib.metadata
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic

from jaxrl.config import AGENTS, Config, as_config, to_yaml
from jaxrl.config.files import is_own, plain, to_dict
from jaxrl.errors import CheckpointError, ConfigError
from jaxrl.runners.train import Train
from jaxrl.runs.storage import atomic, migration
from jaxrl.spaces import EnvSpec

_RECORD = "run.json"
_SPEC = pydantic.TypeAdapter(EnvSpec)
_OURS = ("config.yaml", "metrics.jsonl", "checkpoints", "events.out.tfevents.*.jaxrl")
_PACKAGES = (
    "jaxrl",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "gymnax",
    "envpool",
    "gymnasium",
)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Create the directory if need be, and keep other processes out. A killed one holds no lock."""
    if not (path / _RECORD).exists() and (found := [p for x in _OURS for p in path.glob(x)]):
        raise ConfigError(
            f"{path} holds {found[0].name}, but is not a jaxrl run; choose another run directory"
        )
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("a")
    except OSError as error:
        raise ConfigError(f"cannot use {path} as a run directory: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"another process is training in {path}") from None
        yield


def find(folder: str | os.PathLike[str]) -> list[Path]:
    """The run directories at or under `folder`."""
    found = sorted(path.parent for path in Path(folder).expanduser().resolve().rglob(_RECORD))
    if not found:
        raise ConfigError(f"there is no run in {folder}")
    return found


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((path / _RECORD).read_bytes())
        migration.check_format(record["format"], path)
        record = migration.upgrade_record(record)
        # A run from before a setting existed has its default.
        settings = _config_class(record, path).fields()
        defaults = {name: plain(setting.default) for name, setting in settings.items()}
        return record | {"config": defaults | record["config"]}
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ConfigError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{path / _RECORD} cannot be read: {error}") from error


def _config_class(record: Mapping[str, Any], path: Path) -> type[Config]:
    """A directory may come from anyone, so the module that it names is never imported for it."""
    name, module = record["config"]["agent"], str(record.get("module"))
    if name in AGENTS:
        return AGENTS[name].config
    advice = "call jaxrl.register_agent for it first"
    if module not in ("None", "__main__") and re.fullmatch(r"[\w.-]+", module):
        advice = f"pass `--import {module}`, or in Python, import {module} first"
    raise ConfigError(f"{path} was trained with the agent {name!r}, which is not known; {advice}")


def write_record(
    path: Path,
    train: Train,
    given: Config,
    objects: Mapping[str, str],
    earlier: Mapping[str, Any] | None,
) -> None:
    """Note this start. `given` is the config before any "auto" was decided, and `objects` the
    fingerprint of its Python objects.
    """
    start = {"devices": [d.device_kind for d in train.placement.devices], "versions": _versions()}
    starts, config, asked = (
        earlier["starts"] if earlier else [],
        to_dict(train.config),
        to_dict(given),
    )
    if earlier:  # a setting keeps the form in which it was given when it took its value
        asked |= {
            x: y for x, y in earlier["given"].items() if earlier["config"].get(x) == config.get(x)
        }
    record = {
        "format": migration.FORMAT,
        "config": config,
        "module": AGENTS[train.config.agent].module,
        "given": asked,
        "objects": objects,
        "environment": _environment(train),
        "starts": starts if starts[-1:] == [start] else [*starts, start],
    }
    atomic.write(path / _RECORD, json.dumps(record, indent=1).encode())
    atomic.write(path / "config.yaml", to_yaml(train.config).encode())


@functools.cache
def _versions() -> dict[str, str]:
    versions = {}
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _environment(train: Train) -> dict[str, Any]:
    source = train.source
    described = {"name": source.name, "spec": dataclasses.asdict(source.spec)}
    if source.spec.atari:
        described["atari_protocol"] = source.options  # type: ignore[union-attr]
    # Through JSON, to compare with a stored one. JSON has no infinity, so such bounds become text.
    return json.loads(json.dumps(described), parse_constant=str)


def stored_spec(record: Mapping[str, Any]) -> EnvSpec:
    return _SPEC.validate_python(record["environment"]["spec"])


def same_environment(record: Mapping[str, Any], train: Train) -> bool:
    here = _environment(train) | {"spec": train.source.spec}
    return here == record["environment"] | {"spec": stored_spec(record)}


def own_objects(record: Mapping[str, Any]) -> dict[str, str]:
    """The settings that were Python objects, of which only a name is stored."""
    settings = record["config"] | record["config"]["env_kwargs"]
    return {name: value for name, value in settings.items() if is_own(value)}


def command(path: Path, module: str | None = None) -> str:
    return shlex.join(["jaxrl", "train", str(path), *(["--import", module] if module else [])])


def resumed_config(path: Path, changes: Mapping[str, Any]) -> Config:
    """The settings that the run in `path` was trained with, and `changes`."""
    record = read_record(path)
    if record is None:
        example = command(find(path)[0])
        raise ConfigError(f"{path} is not a run, but holds some; resume each as in `{example}`")
    for name, value in own_objects(record).items():
        raise ConfigError(
            f"this run's {name} is your own {value}, which a directory cannot hold; resume it from "
            "Python, with jaxrl.run"
        )
    return as_config(record["config"], **changes)


def stored_config(record: dict[str, Any], own: dict[str, Any]) -> Config:
    """The run's config. Python objects were stored by name only, so `own` has to supply them."""
    stored = record["config"]
    for name in own.keys() - {"env", "env_kwargs", "network"} - own_objects(record).keys():
        raise ConfigError(f"only env, env_kwargs and network can be passed in, not {name}")
    settings = stored | own
    if is_own(settings["optimizer"]):  # a policy needs neither this nor the loss
        settings |= {"optimizer": "adam", "lr": settings["lr"] or 0}
    if "loss_coefs" in settings:
        settings |= {"loss": None, "loss_coefs": None}
    for name in (x for x in stored if x not in ("env", "randomize") and is_own(settings[x])):
        raise ConfigError(f"this run used your own {name}, {stored[name]}; pass it in as {name}=")
    return as_config(settings)
