"""An RLlib file's experiments, grids and samples, as a list of runs."""

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jaxrl.config import Config, to_yaml
from jaxrl.config import types as t
from jaxrl.config.files import by_name, plain, read_file
from jaxrl.config.trials import Trial, combinations
from jaxrl.errors import ConfigError
from jaxrl.rllib.algorithms import translate
from jaxrl.rllib.keys import RAY_ONLY, SPELLINGS, Keys

MAX_RUNS = 1000  # fewer than a sweep's, since each is translated against its environment

Route = tuple[Any, ...]  # the keys that lead to a value


class _Point(NamedTuple):
    """One combination of an experiment's grids."""

    labels: dict[str, Any]
    keys: Keys
    samples: int


def from_rllib(path: str | os.PathLike[str], /, **changes: Any) -> list[Trial]:
    """The runs of an RLlib experiment file; `changes`, in jaxrl's names, apply to each.

    What was ignored, rounded or replaced is told once, as warnings.
    """
    content, changes = read_file(path), by_name(changes)
    if not isinstance(content, Mapping):
        raise ConfigError(f"{path}: an RLlib file maps names to experiments")
    _refuse_flat(path, content)
    trials: list[Trial] = []
    told: list[Keys] = []
    name = None
    try:
        planned: dict[Any, list[_Point]] = {}
        counted = 0
        for name, experiment in content.items():  # all are counted before any is translated
            planned[name] = _points(experiment, MAX_RUNS - counted)
            counted += sum(point.samples for point in planned[name])
        for name, points in planned.items():
            named = {"experiment": str(name)} if len(content) > 1 else {}
            trials += [Trial(named | x.labels, x.config) for x in _trials(points, changes)]
            told += [point.keys for point in points]
    except ConfigError as error:
        raise ConfigError(f"{path}, experiment {str(name)[:80]}: {error}") from None

    if ignored := dict.fromkeys(key for keys in told for key in keys.ignored):
        warnings.warn(
            f"{path}: ignored, as they concern only Ray: {', '.join(ignored)}", stacklevel=2
        )
    for note in dict.fromkeys(note for keys in told for note in keys.notes):
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return trials


def _refuse_flat(path: str | os.PathLike[str], content: Mapping[Any, Any]) -> None:
    """Name the files that have settings where the experiments' names belong."""
    flat = {str(key).lower() for key, x in content.items() if not isinstance(x, Mapping)}
    if "run" in flat:
        raise ConfigError(f"{path}: the experiment has no name; indent it under one")
    if flat & {"env", *SPELLINGS}:
        raise ConfigError(
            f"{path}: this is one trial's flat config, with no `run` to name its algorithm; "
            "write it as `name: {run: PPO, config: {...}}`"
        )


def _points(experiment: Any, most: int) -> list[_Point]:
    grids = {_name(route): values for route, values in _grids(experiment, ())}
    for name in grids.keys() & RAY_ONLY:
        grids[name] = grids[name][:1] if isinstance(grids[name], list) else grids[name]
    points = []
    for picked in combinations(grids, 1, most):
        keys = Keys(_filled(experiment, (), picked))
        points.append(_Point(plain(picked), keys, keys.take("num_samples", t.Count, 1)))
    if sum(point.samples for point in points) > most:
        raise ConfigError(f"num_samples and the grids make over {MAX_RUNS:,} runs, the limit")
    return points


def _trials(points: list[_Point], changes: dict[str, Any]) -> list[Trial]:
    """A grid over something that makes no difference here collapses, and leaves no label."""
    kept: dict[str, tuple[_Point, Config]] = {}
    for point in points:
        config = translate(point.keys, changes)
        kept.setdefault(to_yaml(config), (point, config))
    first = points[0].labels
    varying = [x for x in first if any(point.labels[x] != first[x] for point, _ in kept.values())]
    trials = []
    for point, config in kept.values():
        labels = {x: point.labels[x] for x in varying if x != "seed" or point.samples > 1}
        seeds = range(config.seed, config.seed + point.samples)
        trials += [Trial(labels, config.replace(seed=seed)) for seed in seeds]
    return trials


def _name(path: Route) -> str:
    return ".".join(map(str, path)).lower().removeprefix("config.")


def _children(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, Mapping):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list) else []


def _is_grid(node: Any) -> bool:
    return isinstance(node, Mapping) and [str(key).lower() for key in node] == ["grid_search"]


def _grids(node: Any, path: Route) -> Iterator[tuple[Route, Any]]:
    if _is_grid(node):
        yield path, next(iter(node.values()))
        return
    for key, child in _children(node):
        yield from _grids(child, (*path, key))


def _filled(node: Any, path: Route, picked: dict[str, Any]) -> Any:
    if _is_grid(node):
        return picked[_name(path)]
    filled = {key: _filled(child, (*path, key), picked) for key, child in _children(node)}
    return filled if isinstance(node, Mapping) else list(filled.values()) if filled else node
