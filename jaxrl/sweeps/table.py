"""A sweep's scores, over the seeds of each setting."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

from jaxrl.config import Config
from jaxrl.runs import statistics
from jaxrl.runs.storage import atomic

Row = dict[str, Any]
_SCORES = ("iqm", "low", "high", "mean")


class Outcome(NamedTuple):
    """One run of a sweep."""

    labels: dict[str, Any]
    config: Config
    run_dir: Path
    score: float | None  # the final policy's mean return; None if the run diverged
    cut: int = 0  # how many of those episodes were cut at `eval_max_steps`


def summarize(outcomes: Sequence[Outcome]) -> list[Row]:
    """A row per setting: its labels, counts, and the IQM with its interval, and the mean.

    A run that diverged ranks below every score. Leaving it out would reward failure.
    """
    groups: dict[Path, list[Outcome]] = {}
    any_cut = any(run.cut for run in outcomes)
    for outcome in outcomes:
        groups.setdefault(outcome.run_dir.parent, []).append(outcome)
    labels = dict.fromkeys(name for outcome in outcomes for name in outcome.labels)
    rows = []
    for group in groups.values():
        scores = np.array([-np.inf if run.score is None else run.score for run in group])
        row = (
            labels | group[0].labels | {"runs": len(group), "diverged": int(np.isinf(scores).sum())}
        )
        if any_cut:
            row["cut_episodes"] = sum(run.cut for run in group)
        row |= dict.fromkeys(_SCORES)
        row |= {"iqm": float(statistics.iqm(scores)), "mean": float(scores.mean())}
        if len(scores) > 1:
            row["low"], row["high"] = statistics.interval(scores, statistics.iqm).tolist()
        rows.append(row)
    return rows


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    lines = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    atomic.write(path, text.getvalue().encode())


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell


def show(rows: Sequence[Row]) -> None:
    def cell(name: str, value: Any) -> str:
        return "" if value is None else f"{value:,.2f}" if name in _SCORES else str(value)

    table = Table(box=None, caption="final returns; low to high is the IQM's 95% interval")
    for name in rows[0]:
        table.add_column(name, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*(cell(name, value) for name, value in row.items()))
    Console(markup=False, emoji=False, highlight=False).print(table)
