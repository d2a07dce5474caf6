"""Learning curves: the IQM over seeds, with its interval as a band."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl.config import AGENTS
from jaxrl.errors import ConfigError, unknown
from jaxrl.runs import statistics
from jaxrl.runs.metrics import read_log
from jaxrl.runs.storage import atomic, directory

_AXES = {"steps": ("step", "environment steps"), "time": ("elapsed", "seconds of training")}
_FORMATS = (".png", ".svg", ".pdf")
_POINTS = 200
Folder = str | os.PathLike[str]


class Curve(NamedTuple):
    """The runs of one setting."""

    settings: dict[str, Any]
    runs: dict[int, np.ndarray]  # by seed, each (2, log points): x and y
    first: Path

    def band(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, the IQM, and its interval. A run that ended early keeps its last value."""
        runs = self.runs.values()
        start, end = max(run[0, 0] for run in runs), max(run[0, -1] for run in runs)
        x = np.linspace(start, end, _POINTS)
        values = np.stack([np.interp(x, *run) for run in runs], -1)
        return x, statistics.iqm(values), statistics.interval(values, statistics.iqm)


def plot(
    dirs: Folder | Iterable[Folder], out: Folder, x: str = "steps", metric: str = "episode_return"
) -> Figure:
    """Draw the runs in or under `dirs`: a panel for each environment, a line for each setting.

    `x` is "steps" or "time". It writes `out`, a PNG, SVG or PDF file, and returns the figure.
    """
    path = Path(out).expanduser().resolve()
    if path.suffix.lower() not in _FORMATS:
        raise ConfigError(f"{path.name} should end in one of {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise ConfigError(f"the folder {path.parent} does not exist")
    if x.lower() not in _AXES:
        raise unknown("x axis", x, _AXES)
    column, x_label = _AXES[x.lower()]
    curves = read_curves([dirs] if isinstance(dirs, str | os.PathLike) else dirs, column, metric)

    panels: dict[str, list[Curve]] = {}
    for curve in curves:
        panels.setdefault(curve.settings["env"], []).append(curve)
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(max(7, 5 * columns), 4 * rows), layout="constrained")
    colours: dict[str, Any] = {}
    for number, (env, group) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        for curve, label in zip(group, _labels(group), strict=True):
            colour = colours.setdefault(label, colormaps["tab10"](len(colours) % 10))
            style = ("-", "--", ":")[list(colours).index(label) // 10 % 3]
            at, middle, (low, high) = curve.band()
            count = f"{len(curve.runs)} run{'s' * (len(curve.runs) > 1)}"
            axes.plot(at, middle, style, color=colour, label=_literal(f"{label} ({count})"))
            axes.fill_between(at, low, high, color=colour, alpha=0.2, linewidth=0)
        y_label = f"{metric.replace('_', ' ')} (IQM, 95% interval)"
        axes.set(title=_literal(env), xlabel=x_label, ylabel=_literal(y_label))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if column == "step" else "{x:g}")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=120)
    atomic.write(path, picture.getvalue())
    return figure


def read_curves(dirs: Iterable[Folder], column: str, metric: str) -> list[Curve]:
    curves: list[Curve] = []
    known: set[str] = set()
    for run_dir in dict.fromkeys(found for folder in dirs for found in directory.find(folder)):
        config = (directory.read_record(run_dir) or {})["config"]
        fields = AGENTS[config["agent"]].fields()
        settings = {x: config[x] for x in config if x != "seed" and not fields[x].metadata["free"]}
        records = read_log(run_dir)
        known.update(*records)
        if points := [(record[column], record[metric]) for record in records if metric in record]:
            # Two runs of one seed differ in something that is not stored, such as a lambda.
            alike = (x for x in curves if x.settings == settings and config["seed"] not in x.runs)
            if (curve := next(alike, None)) is None:
                curves.append(curve := Curve(settings, {}, run_dir))
            curve.runs[config["seed"]] = np.array(points).T
    if not curves:
        raise unknown("metric", metric, known) if known else ConfigError("nothing is logged yet")
    return curves


def _labels(curves: Sequence[Curve]) -> list[str]:
    """Each curve's agent, and the settings in which it differs from others of that agent."""
    labels = []
    for own, *_ in curves:
        peers = [other for other, *_ in curves if other["agent"] == own["agent"]]
        flat = [x | x.get("loss_coefs", {}) | {"loss_coefs": None} for x in (own, *peers)]
        differing = [f"{k}={v}" for k, v in flat[0].items() if any(x.get(k, v) != v for x in flat)]
        labels.append(" ".join([own["agent"], *differing])[:80])
    return [
        label if labels.count(label) == 1 else f"{label} {Path(*curve.first.parts[-2:])}"
        for label, curve in zip(labels, curves, strict=True)
    ]


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read it as mathematics
