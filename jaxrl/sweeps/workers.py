"""Training a sweep's runs: in turn, a thread to a core, or in batches under `vmap`."""

import contextlib
import functools
import itertools
import math
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxrl.errors import NonFiniteError
from jaxrl.runners.devices.placement import Placement
from jaxrl.runners.state import TrainState
from jaxrl.runners.synchronous.batch import Batch, BatchProgram, Member
from jaxrl.runs.job import Job, SingleRun, View
from jaxrl.runs.policies.evaluation import Interrupted, episodes_for
from jaxrl.runs.signals import StopRequests
from jaxrl.runs.storage import score, series
from jaxrl.sweeps.plan import plan
from jaxrl.types import Device


class Workers:
    def __init__(
        self,
        stop: StopRequests,
        episodes: int | None,
        report: Callable[[Job, str | None], None],
    ) -> None:
        """`report` hears of each chunk, and of what else there is to tell about a run."""
        self.failures: list[Exception] = []  # of evaluations; the other runs go on
        self._stop, self._episodes, self._report = stop, episodes, report

    def train(self, jobs: Sequence[Job], at_once: int | None) -> None:
        """Train and score runs that share one program."""
        placement = jobs[0].train.placement
        with placement.as_default():
            devices, program = plan(jobs[0].train, len(jobs), at_once)
        if program is None:
            tasks = [functools.partial(self._alone, job) for job in jobs]
        else:
            batches = _batches(jobs, program.size)
            tasks = [functools.partial(self._together, program, batch) for batch in batches]
        self._spread(tasks, devices, placement)

    def _spread(
        self, tasks: Sequence[Callable[[], None]], devices: Sequence[Device], placement: Placement
    ) -> None:
        """A thread for each entry of `devices`. One's error makes the others save and stop."""
        waiting: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        for item in (*tasks, *[None] * len(devices)):
            waiting.put(item)

        def work(device: Device) -> None:
            try:
                with jax.default_device(device) if device else placement.as_default():
                    while not self._stop.received and (task := waiting.get()):
                        task()
            except BaseException:
                self._stop.request()
                raise

        with ThreadPoolExecutor(len(devices), "jaxrl-sweep") as threads:
            list(threads.map(work, devices))

    def _alone(self, job: Job) -> None:
        with job:
            job.lock()
            self._finish_alone(job, job.load())

    def _finish_alone(self, job: Job, state: TrainState) -> None:
        with self._survives(job):
            if job.ended:
                self._report(job, None)
            else:
                job.compile(state)
            state = job.train_alone(state, self._stop, lambda _: self._report(job, None))
            self._score(job, SingleRun(state, job.train.agent))

    def _together(self, program: BatchProgram, jobs: Sequence[Job]) -> None:
        with contextlib.ExitStack() as stack:
            batch: Any = None
            active: dict[int, Job] = {}
            for index, job in enumerate(jobs):
                stack.enter_context(job).lock()
                state = job.load(alone=False)
                if job.ended or any(job.step != other.step for other in active.values()):
                    self._finish_alone(job, state)
                    continue
                batch, active[index] = batch or Batch(program, state), job
                batch.put(index, state)
            for job in active.values():
                job.start_clock()
            while active:
                began = time.perf_counter()
                found, seconds = batch.step(), time.perf_counter() - began
                for index, job in active.items():
                    view = Member(batch, index)
                    with self._survives(job):
                        job.note(job.train.metrics_of(found[index]), seconds, self._stop, view)
                        self._report(job, None)
                        if job.ended:
                            self._score(job, view)
                active = {index: job for index, job in active.items() if not job.ended}

    @contextlib.contextmanager
    def _survives(self, job: Job) -> Iterator[None]:
        try:
            yield
        except NonFiniteError as error:
            job.abandon(error)
            self._report(job, f"diverged: {error}")
        except Exception as error:
            if job.ended != "evaluation":
                raise
            self.failures.append(error)
            self._report(job, f"is saved, but its evaluation failed: {error!r}")

    def episodes(self, job: Job) -> int:
        return episodes_for(job.train.source.spec, self._episodes)

    def stored_score(self, job: Job) -> dict[str, Any] | None:
        return score.read(job.path, job.train.config, self.episodes(job))

    def _score(self, job: Job, view: View) -> None:
        if job.ended == "signal":
            return
        if job.saves_first:
            job.wait_for_save()
        try:
            result = job.evaluate(view, self.episodes(job), jax.random.key(0), self._stop)
        except Interrupted:
            return
        except Exception:
            job.ended = "evaluation"
            raise
        if not math.isfinite(result.mean_return):
            raise NonFiniteError("the final evaluation met NaN or infinity")
        job.wait_for_save()
        found = {"mean_return": result.mean_return, "cut": int(result.cut.sum())}
        score.write(job.path, job.train.config, self.episodes(job), **found)
        if result.cut_note:
            self._report(job, f"is scored, but {result.cut_note}")


def _batches(jobs: Sequence[Job], size: int) -> Iterator[Sequence[Job]]:
    """Runs that were saved at the same step, `size` at a time."""

    def saved(job: Job) -> int:
        return series.newest_step(job.path)

    for _, found in itertools.groupby(sorted(jobs, key=saved), saved):
        group = list(found)
        yield from (group[start : start + size] for start in range(0, len(group), size))
