"""A run directory's identity: who may write to it, and which run it holds."""

import contextlib
import dataclasses
import fcntl
import functools
import importlib.metadata
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from jaxrl.config import Config, as_config, to_yaml
from jaxrl.config.files import identity, is_own, plain, to_dict
from jaxrl.errors import CheckpointError, ConfigError
from jaxrl.runners.train import Train
from jaxrl.runs.storage import atomic
from jaxrl.runs.storage.checkpoint import FORMAT, check_format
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
        check_format(record["format"], path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ConfigError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{path / _RECORD} cannot be read: {error}") from error
    return record


def write_record(path: Path, train: Train, given: Config, earlier: dict[str, Any] | None) -> None:
    """Note this start. `given` is the config before any "auto" was decided."""
    start = {"devices": [d.device_kind for d in train.placement.devices], "versions": _versions()}
    starts = earlier["starts"] if earlier else []
    record = {
        "format": FORMAT,
        "config": to_dict(train.config),
        "given": earlier["given"] if earlier else to_dict(given),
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


def stored_spec(record: dict[str, Any]) -> EnvSpec:
    return _SPEC.validate_python(record["environment"]["spec"])


def continued(path: Path, record: dict[str, Any], train: Train, given: Config) -> Config:
    """The config to resume with, or an error that names what differs from the stored run.

    What "auto" stood for at the first start holds, whatever it would be now.
    """
    stored, resolved, asked = record["config"], to_dict(train.config), to_dict(given)
    was = {name: plain(field.default) for name, field in given.fields().items()} | stored
    fixed = list(identity(given))
    differing = [
        name
        for name in (fixed if stored["agent"] == given.agent else ["agent"])
        if resolved[name] != was[name] and not asked[name] == record["given"].get(name) == "auto"
    ]
    if given.total_steps > stored["total_steps"] and "total_steps" in differing:
        differing.remove("total_steps")
    changes = [f"{name} is {was[name]} there and {resolved[name]} here" for name in differing]
    here = _environment(train) | {"spec": train.source.spec}
    if not changes and here != record["environment"] | {"spec": stored_spec(record)}:
        changes = ["the environment's back end, spaces or protocol differ"]
    if changes:
        raise ConfigError(
            f"{path} holds another run: {'; '.join(changes)}. Choose another run directory."
        )
    decided = {name: was[name] for name in fixed if given.is_auto(name)}
    return train.config.replace(**decided)


def stored_config(record: dict[str, Any], own: dict[str, Any]) -> Config:
    """The run's config. Python objects were stored by name only, so `own` has to supply them."""
    for name in own.keys() - {"env", "env_kwargs", "network"}:
        raise ConfigError(f"only env, env_kwargs and network can be passed in, not {name}")
    settings = record["config"] | own
    if is_own(settings["optimizer"]):  # a policy needs neither this nor the loss
        settings |= {"optimizer": "adam", "lr": settings["lr"] or 0}
    settings |= {"loss": None, "loss_coefs": None}
    if is_own(network := settings["network"]):
        raise ConfigError(f"this run used your own network, {network}; pass it in as network=")
    return as_config(settings)
