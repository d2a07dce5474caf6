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
from jaxrl.config.base import GROUPS
from jaxrl.config.files import ungrouped
from jaxrl.errors import ConfigError, unknown
from jaxrl.runs import statistics
from jaxrl.runs.identity import fingerprint
from jaxrl.runs.logs.metrics import read_log
from jaxrl.runs.storage import atomic, directory, score

_AXES = {"steps": ("step", "environment steps"), "time": ("elapsed", "seconds of training")}
_FORMATS = (".png", ".svg", ".pdf")
_POINTS = 200
Folder = str | os.PathLike[str]


class Curve(NamedTuple):
    """The runs of one setting."""

    settings: dict[str, Any]
    runs: dict[int, np.ndarray]  # by seed, each (2, log points): x and y
    first: Path
    objects: fingerprint.Fingerprint
    diverged: set[int]  # seeds; such a run may have no log point

    def band(self, worst: float = -np.inf) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, the IQM, and its interval. A run that ended early keeps its last value, unless it
        diverged: then it counts as `worst`.
        """
        logged = [run for run in self.runs.values() if run.size]
        start, end = max(run[0, 0] for run in logged), max(run[0, -1] for run in logged)
        x = np.linspace(start, end, _POINTS)
        values = np.full((_POINTS, len(self.runs)), worst)
        for column, (seed, run) in enumerate(self.runs.items()):
            if run.size:
                values[:, column] = np.interp(x, *run)
                if seed in self.diverged:
                    values[x >= run[0, -1], column] = worst
        return x, statistics.iqm(values), statistics.interval(values, statistics.iqm)

    @property
    def tally(self) -> str:
        failed = f", {len(self.diverged)} diverged" if self.diverged else ""
        return f"{len(self.runs)} run{'s' * (len(self.runs) > 1)}{failed}"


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
        seen = np.concatenate([run[1] for curve in group for run in curve.runs.values()])
        worst = (max if "loss" in metric else min)(seen, default=0)
        for curve, label in zip(group, _labels(group), strict=True):
            colour = colours.setdefault(label, colormaps["tab10"](len(colours) % 10))
            style = ("-", "--", ":")[list(colours).index(label) // 10 % 3]
            drawn = any(run.size for run in curve.runs.values())
            at, middle, (low, high) = curve.band(worst) if drawn else ([], [], ([], []))
            axes.plot(at, middle, style, color=colour, label=_literal(f"{label} ({curve.tally})"))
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
        record = directory.read_record(run_dir) or {}
        config = record["config"]
        objects = {x: y for x, y in record.get("objects", {}).items() if "seed" not in x.lower()}
        fields = AGENTS[config["agent"]].config.fields()
        settings = {x: config[x] for x, field in fields.items() if x != "seed" and not field.free}
        records, seed, diverged = read_log(run_dir), config["seed"], score.diverged(run_dir)
        known.update(*records)
        points = [(record[column], record[metric]) for record in records if metric in record]
        if not points and not diverged:
            continue
        # Two runs of one seed differ in something that is not stored.
        alike = (x for x in curves if x.settings == settings and seed not in x.runs)
        curve = next((x for x in alike if not fingerprint.differences(x.objects, objects)), None)
        if curve is None:
            curves.append(curve := Curve(settings, {}, run_dir, objects, set()))
        curve.runs[seed] = np.array(points).reshape(-1, 2).T
        curve.diverged.update([seed] * diverged)
    if metric not in known:
        raise unknown("metric", metric, known) if known else ConfigError("nothing is logged yet")
    return curves


def _labels(curves: Sequence[Curve]) -> list[str]:
    """Each curve's agent, and the settings in which it differs from others of that agent."""
    labels = []
    for own, *_ in curves:
        peers = [other for other, *_ in curves if other["agent"] == own["agent"]]
        flat = [ungrouped(x) | dict.fromkeys(GROUPS) for x in (own, *peers)]
        differing = [f"{k}={v}" for k, v in flat[0].items() if any(x.get(k, v) != v for x in flat)]
        labels.append(" ".join([own["agent"], *differing])[:80])
    return [
        label if labels.count(label) == 1 else f"{label} {Path(*curve.first.parts[-2:])}"
        for label, curve in zip(labels, curves, strict=True)
    ]


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib would read it as mathematics
