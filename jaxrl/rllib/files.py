"""An RLlib file's experiments, grids and samples, as a list of runs."""

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from jaxrl.config import as_config
from jaxrl.config import types as t
from jaxrl.config.files import by_name, plain, read_file
from jaxrl.config.trials import Trial, combinations
from jaxrl.errors import ConfigError
from jaxrl.rllib.algorithms import translate
from jaxrl.rllib.keys import RAY_ONLY, Keys

MAX_RUNS = 1000

Path = tuple[Any, ...]


def from_rllib(path: str | os.PathLike[str], /, **changes: Any) -> list[Trial]:
    """The runs of an RLlib experiment file; `changes`, in jaxrl's names, apply to each.

    What was ignored, rounded or replaced is told once, as warnings.
    """
    content, changes = read_file(path), by_name(changes)
    if not isinstance(content, Mapping):
        raise ConfigError(f"{path}: an RLlib file maps names to experiments")
    trials: list[Trial] = []
    told: list[Keys] = []
    name = None
    try:
        planned: dict[Any, list[Any]] = {}
        for name, experiment in content.items():  # all are counted before any is translated
            planned[name] = _points(experiment, MAX_RUNS - sum(map(len, planned.values())))
        for name, points in planned.items():
            for labels, keys, sample in points:
                if sample == 0:
                    keys.override(**{x: changes[x] for x in ("env", "seed") if x in changes})
                    config = translate(keys)
                    rest = {x: value for x, value in changes.items() if x not in ("env", "seed")}
                    config = as_config(config, **rest)
                    told.append(keys)
                named = {"experiment": str(name)} if len(content) > 1 else {}
                trial = Trial(named | labels, config.replace(seed=config.seed + sample))
                # A grid over something that makes no difference here collapses.
                if not any(
                    x.config == trial.config and x.labels.items() >= named.items() for x in trials
                ):
                    trials.append(trial)
    except ConfigError as error:
        raise ConfigError(f"{path}, experiment {str(name)[:80]}: {error}") from None

    if ignored := dict.fromkeys(key for keys in told for key in keys.ignored):
        warnings.warn(
            f"{path}: ignored, as they concern only Ray: {', '.join(ignored)}", stacklevel=2
        )
    for note in dict.fromkeys(note for keys in told for note in keys.notes):
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return trials


def _points(experiment: Any, most: int) -> list[tuple[dict[str, Any], Keys, int]]:
    """Each run's labels, its keys, and its number among the samples."""
    grids = dict(_grids(experiment, ()))
    named = {_name(path): values for path, values in grids.items()}
    for name in named.keys() & RAY_ONLY:
        named[name] = named[name][:1] if isinstance(named[name], list) else named[name]
    points: list[tuple[dict[str, Any], Keys, int]] = []
    for picked in combinations(named, 1, most):
        keys = Keys(_filled(experiment, (), picked))
        samples = keys.take("num_samples", t.Count, 1)
        if len(points) + samples > most:
            raise ConfigError(f"num_samples and the grids make over {MAX_RUNS:,} runs, the limit")
        labels = {x: plain(picked[x]) for x in picked if x not in RAY_ONLY and x != "seed"}
        points += [(labels, keys, sample) for sample in range(samples)]
    return points


def _name(path: Path) -> str:
    return ".".join(map(str, path)).lower().removeprefix("config.")


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list) else []


def _is_grid(node: Any) -> bool:
    return isinstance(node, Mapping) and [str(key).lower() for key in node] == ["grid_search"]


def _grids(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if _is_grid(node):
        yield path, next(iter(node.values()))
        return
    for key, child in _children(node):
        yield from _grids(child, (*path, key))


def _filled(node: Any, path: Path, picked: dict[str, Any]) -> Any:
    if _is_grid(node):
        return picked[_name(path)]
    filled = {key: _filled(child, (*path, key), picked) for key, child in _children(node)}
    return filled if isinstance(node, Mapping) else list(filled.values()) if filled else node
