"""Whether a config is the run that a directory holds, and how that run then goes on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.config import AGENTS, Config
from jaxrl.config.files import identity, plain, to_dict, ungrouped
from jaxrl.errors import ConfigError
from jaxrl.runners.train import Train
from jaxrl.runs.programs import Programs
from jaxrl.runs.storage import directory, series

_SHOWN = 4  # differences that a refusal names


def continued(
    path: Path, record: Mapping[str, Any] | None, given: Config, programs: Programs
) -> Train:
    """The training that `given` stands for in `path`, or an error if that holds another run.

    What "auto" and shares of the run stood for at the first start still holds.
    """
    if record is None:
        return programs.train(given)
    observation = directory.stored_spec(record).observation
    train = programs.train(given, observation)
    if record["config"]["agent"] != given.agent:
        raise _refusal(path, record, [_change("agent", record["config"]["agent"], given.agent)])

    was, first, asked = (_flat(x) for x in (record["config"], record["given"], given))
    kept = {x: was[x] for x in was.keys() & asked if _open(asked[x]) and asked[x] == first.get(x)}
    now = _flat(identity(train.config)) | kept
    if isinstance(given.env, str) and train.source.name == record["environment"]["name"]:
        now["env"] = was["env"]  # with or without its prefix
    step = series.newest_step(path)
    old_end = max(step, was["total_steps"])
    if extends := given.total_steps > was["total_steps"]:
        latest = step - train.config.rollout_size  # where the last rollout took its settings
        was |= {x: now[x] for x in train.config.traced() if _agree(was.get(x), now[x], latest)}
        was["total_steps"] = given.total_steps

    changes = [_change(name, was.get(name), x) for name, x in now.items() if x != was.get(name)]
    if not changes and not directory.same_environment(record, train):
        changes = ["the environment's back end, spaces or protocol differ"]
    if changes:
        raise _refusal(path, record, changes)

    config = train.config.replace(**{x: y for x, y in kept.items() if y != _flat(train.config)[x]})
    if extends and _stays_zero(config.lr, old_end, config.total_steps):
        raise ConfigError(
            f"{path} cannot be extended: its lr is 0 from step {old_end:,} on, so it would learn "
            f"nothing. Give a schedule that starts as {plain(config.lr)} and then rises again."
        )
    return train if config == train.config else programs.train(config, observation)


def _flat(settings: Any) -> dict[str, Any]:
    return ungrouped(to_dict(settings) if isinstance(settings, Config) else settings)


def _open(value: Any) -> bool:
    """Whether a setting as it was given leaves something to be decided."""
    return value == "auto" or (isinstance(value, list) and "%'" in str(value))


def _values(setting: Any, steps: list[float]) -> np.ndarray:
    points = np.array(setting if np.ndim(setting) else [[0, setting]], float)
    return np.interp(steps, *points.T)


def _corners(setting: Any, start: int, end: int) -> list[float]:
    """The steps between which a setting is linear."""
    inner = [step for step, _ in setting] if np.ndim(setting) else []
    return [start, end, *(step for step in inner if start < step < end)]


def _agree(one: Any, other: Any, until: int) -> bool:
    """Whether two numbers or schedules are the same up to a step."""
    if one is None or other is None:
        return False
    steps = _corners(one, 0, until) + _corners(other, 0, until)
    return np.allclose(_values(one, steps), _values(other, steps), rtol=1e-6, atol=0)


def _stays_zero(lr: Any, start: int, end: int) -> bool:
    return lr is not None and start < end and not _values(lr, _corners(lr, start, end)).any()


def _change(name: str, was: Any, now: Any) -> str:
    return f"{name} is {was} there and {now} here"


def another_run(path: Path, changes: list[str]) -> str:
    more = f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else ""
    return f"{path} holds another run: {'; '.join(changes[:_SHOWN])}{more}."


def _refusal(path: Path, record: Mapping[str, Any], changes: list[str]) -> ConfigError:
    way = (
        f", or resume it with `{directory.command(path, AGENTS[record['config']['agent']].module)}`"
    )
    way = "" if directory.own_objects(record) else way
    return ConfigError(f"{another_run(path, changes)} Choose another run directory{way}.")
