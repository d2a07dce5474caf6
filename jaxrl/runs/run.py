"""`run`: train with progress, logs and checkpoints, or go on where that stopped."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.config import Config, as_config
from jaxrl.errors import NonFiniteError
from jaxrl.runners.agent.policy import Policy
from jaxrl.runners.state import TrainState
from jaxrl.runs.job import Callback, Job
from jaxrl.runs.logs.console import Display
from jaxrl.runs.logs.description import describe
from jaxrl.runs.placing import choose_platform
from jaxrl.runs.programs import Programs
from jaxrl.runs.signals import StopRequests, leave
from jaxrl.runs.storage import directory


@dataclass(frozen=True)
class Result:
    config: Config
    run_dir: Path
    state: TrainState
    policy: Policy
    metrics: dict[str, np.ndarray]  # one entry per log point of the whole run; NaN where missing
    ended: str | None  # why: "total_steps", "stop_return", "stop_seconds" or "callback"


def run(
    config: Config | Mapping[str, Any],
    run_dir: str | os.PathLike[str],
    *,
    callback: Callback | None = None,
    quiet: bool = False,
    same_code: bool = False,
) -> Result:
    """Train from `config.seed` in `run_dir`, or resume if it holds this run.

    `callback` gets the metrics of each log point, and stops the run by returning True. If it
    raises, the run is saved first. On SIGINT, SIGTERM or SIGUSR1 it saves, then raises
    KeyboardInterrupt or SystemExit. `same_code` resumes although your own agent, environment,
    network, optimizer or loss has changed, for a change that is no new experiment.
    """
    began, path = time.perf_counter(), Path(run_dir).expanduser().resolve()
    given, why = choose_platform(as_config(config), directory.read_record(path))
    job = Job(given, path, Programs(), callback, same_code)
    with job.train.placement.as_default(), job:
        job.lock()
        train, display = job.train, Display(job.train.config.total_steps, quiet or not job.writes)
        display.say(*describe(train, why), f"directory: {path}", "compiling")
        state = job.load()
        if first := job.step:
            display.say(f"{'already finished at' if job.ended else 'resuming from'} step {first:,}")
        if not job.ended:
            job.compile(state)
            display.begin(first, job.seconds_allowed)
            display.say(f"started and compiled in {time.perf_counter() - began:.1f} s")
            with StopRequests() as stop, display:
                try:
                    state = job.train_alone(state, stop, display.show)
                except NonFiniteError as error:
                    job.abandon(error)
                    raise
                job.wait_for_save()
            if number := job.signal or stop.received:
                leave(number, display.say, f"step {job.step:,}")
            display.say(_summary(job, job.step - first))

    records = job.log.records
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: np.array([r.get(name, np.nan) for r in records]) for name in names}
    return Result(train.config, path, state, train.policy(state), columns, job.ended)


def _summary(job: Job, steps: int) -> str:
    early = "" if job.ended == "total_steps" else f"; {job.ended} ended it at step {job.step:,}"
    return f"trained for {job.stepping:.1f} s at {steps / job.stepping:,.0f} steps/s{early}"
