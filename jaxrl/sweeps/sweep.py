"""`sweep`: many seeds and settings from one call, each an ordinary run."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.config import Config, as_config
from jaxrl.config.trials import Trial, expand
from jaxrl.errors import ConfigError
from jaxrl.runs.job import Job
from jaxrl.runs.logs.console import Display
from jaxrl.runs.programs import Programs
from jaxrl.runs.signals import StopRequests, leave
from jaxrl.runs.storage import series
from jaxrl.sweeps import table
from jaxrl.sweeps.workers import Workers


class Sweep(NamedTuple):
    runs: list[table.Outcome]
    table: list[table.Row]  # as in summary.csv


def sweep(
    config: Config | Mapping[str, Any],
    run_dir: str | os.PathLike[str],
    *,
    seeds: int | Iterable[int] = 1,
    grid: Mapping[str, Sequence[Any]] | None = None,
    **options: Any,
) -> Sweep:
    """Train every combination in `grid` on each seed. The options are those of `run_trials`.

    A count of seeds starts at `config.seed`.
    """
    return run_trials(expand([Trial({}, as_config(config))], seeds, grid or {}), run_dir, **options)


def run_trials(
    trials: Sequence[Trial],
    run_dir: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    at_once: int | None = None,
    quiet: bool = False,
    same_code: bool = False,
) -> Sweep:
    """Train, evaluate and compare runs in folders of `run_dir`. Calling it again resumes them.

    Args:
        episodes: Of each final evaluation: 100, or 30 on Atari.
        at_once: The most runs in one `vmap`. By default 1 on a CPU, and otherwise as many as fit.
        quiet: Show neither progress nor the table.
        same_code: As for `run`.
    """
    path, programs = Path(run_dir).expanduser().resolve(), Programs()
    if at_once is not None and (not isinstance(at_once, int) or at_once < 1):
        raise ConfigError(f"at_once should be a count from 1, got {at_once!r}")
    trials = [Trial(labels, as_config(config)) for labels, config in trials]
    if not trials:
        raise ConfigError("there are no runs to train")
    for folder, count in Counter(trial.folder for trial in trials).items():
        if count > 1:
            raise ConfigError(f"{count} runs would share the folder {folder}; a value is repeated")
    # Every mistake shows before the first run starts.
    jobs = [
        Job(trial.config, path / trial.folder, programs, same_code=same_code) for trial in trials
    ]

    progress, stop = _Progress(jobs, path, quiet), StopRequests()
    workers = Workers(stop, episodes, progress.report)
    groups: dict[int, list[Job]] = {}
    for job in jobs:
        if workers.stored_score(job):
            progress.skip(job)
        else:
            groups.setdefault(id(job.train.source), []).append(job)
    left = sum(map(len, groups.values()))
    progress.display.say(f"{len(jobs):,} runs in {path}; {len(jobs) - left:,} finished before")
    if left:
        progress.display.say("compiling")
    with stop, progress.display:
        for group in groups.values():
            if not stop.received:
                workers.train(group, at_once)
    if stop.received:
        leave(stop.received, progress.display.say, "every run")
    if workers.failures:
        raise workers.failures[0]

    runs = []
    for trial, job in zip(trials, jobs, strict=True):
        found = workers.stored_score(job) or {}
        scored = found["mean_return"], found.get("cut", 0)
        runs.append(table.Outcome(trial.labels, job.train.config, job.path, *scored))
    rows = table.summarize(runs)
    table.write_csv(path / "summary.csv", rows)
    if not quiet:
        table.show(rows)
    return Sweep(runs, rows)


class _Progress:
    """The steps of all runs as one bar, with how many are done."""

    def __init__(self, jobs: Sequence[Job], path: Path, quiet: bool) -> None:
        self._total = sum(job.train.config.total_steps for job in jobs)
        self.display, self._path, self._count = Display(self._total, quiet), path, len(jobs)
        self._steps = {job: series.newest_step(job.path) for job in jobs}
        self._done, self._finished = sum(self._steps.values()), set[Job]()
        self._lock, self._begun = threading.Lock(), False

    def skip(self, job: Job) -> None:
        self._finished.add(job)
        self._move(job, job.train.config.total_steps)

    def report(self, job: Job, news: str | None) -> None:
        name, text = job.path.relative_to(self._path), ""
        if news:
            self.display.say(f"{name} {news}")
        if job.log.records and (recent := job.log.records[-1].get("episode_return")) is not None:
            text = f"  return {recent:,.1f} in {name}"
        with self._lock:
            if finished := job.ended not in (None, "signal"):
                self._finished.add(job)
            self._move(job, job.train.config.total_steps if finished else job.step)
            if not self._begun:  # or compiling would count towards the time left
                self.display.begin(self._done)
                self._begun = True
            self.display.advance(
                self._done, f"{len(self._finished):,} of {self._count:,} runs done{text}"
            )

    def _move(self, job: Job, step: int) -> None:
        self._done, self._steps[job] = self._done + step - self._steps[job], step
