"""Sets of runs: a grid of settings, times seeds."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.config.base import Config
from jaxrl.config.fields import validated
from jaxrl.config.files import as_config, by_name, is_own, plain
from jaxrl.config.types import Count
from jaxrl.errors import ConfigError

MAX_RUNS = 10_000


class Trial(NamedTuple):
    """One run among several."""

    labels: dict[str, Any]  # what sets it apart, besides its seed
    config: Config

    @property
    def folder(self) -> Path:
        """Where it lies in a sweep's directory."""
        text = ",".join(f"{name}={value}" for name, value in sorted(self.labels.items()))
        safe = re.sub(r"[^\w=,.+-]+", "_", text, flags=re.ASCII)[:100]
        if safe != text:
            safe += "-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
        return Path(safe, f"seed-{self.config.seed}")


def combinations(grid: Mapping[Any, Any], repeats: int, most: int = MAX_RUNS) -> list[Any]:
    """A dict for each way to pick one value for every key."""
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ConfigError(f"the grid's {name} should be a list of one or more values")
    if (count := repeats * math.prod(map(len, grid.values()))) > most:
        names = " x ".join([*map(str, grid), *["seeds"] * (repeats > 1)])
        raise ConfigError(f"{names[:200]} makes {count:,} runs; the limit is {most:,}")
    return [dict(zip(grid, picked, strict=True)) for picked in itertools.product(*grid.values())]


def expand(bases: Sequence[Trial], seeds: Any, grid: Mapping[str, Any]) -> list[Trial]:
    """`seeds` lists them, or counts them from each config's own."""
    listed = isinstance(seeds, Iterable) and not isinstance(seeds, str)
    seeds = (
        list(itertools.islice(seeds, MAX_RUNS + 1)) if listed else validated("seeds", Count, seeds)
    )
    if not seeds:
        raise ConfigError("a sweep needs at least one seed")
    grid = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in by_name(grid).items()}
    for name in grid.keys() & {"seed", "agent"}:
        advice = "use seeds" if name == "seed" else "make a sweep for each"
        raise ConfigError(f"the grid cannot vary {name}; {advice}")
    if seeds != 1 and len({base.folder.parent for base in bases}) < len(bases):
        raise ConfigError("the file has its own seeds or num_samples; leave one of the two out")
    points = combinations(grid, len(bases) * (len(seeds) if listed else seeds))
    trials = []
    for base, changes in itertools.product(bases, points):
        point = as_config(base.config, **changes)
        labels = base.labels | {x: _label(point, x, changes[x], grid[x]) for x in changes}
        for seed in seeds if listed else range(point.seed, point.seed + seeds):
            trials.append(Trial(labels, point.replace(seed=seed)))
    return trials


def _label(config: Config, name: str, value: Any, among: Sequence[Any]) -> Any:
    label = plain((vars(config) | config.traced())[name])
    if is_own(label) and sum(plain(other) == label for other in among) > 1:  # such as two lambdas
        return f"{label} {[other is value for other in among].index(True) + 1}"
    return label
