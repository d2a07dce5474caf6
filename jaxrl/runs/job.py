"""One run while it trains: after each chunk, it logs, evaluates, saves or ends."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import numpy as np

from jaxrl.agents import Agent
from jaxrl.config import Config
from jaxrl.envs.base import HostSource
from jaxrl.errors import NonFiniteError
from jaxrl.runners.state import TrainState, host_copy
from jaxrl.runners.summary import INFO
from jaxrl.runners.train import Train
from jaxrl.runs.identity.claim import Claim
from jaxrl.runs.logs.metrics import History, Record
from jaxrl.runs.policies.evaluation import Evaluation, Interrupted
from jaxrl.runs.programs import Programs
from jaxrl.runs.progress import Progress
from jaxrl.runs.signals import StopRequests
from jaxrl.runs.stopping import RULES, rule_met
from jaxrl.runs.storage import score
from jaxrl.types import LearnerState

Callback = Callable[[Record], object]
"""Gets each log point's metrics. Returning True stops the run."""

_RULES = (None, *RULES)


class View(Protocol):
    """A run's state after a chunk. In a batch, fetching it costs, so that waits until needed."""

    def state(self) -> TrainState: ...

    def learner(self) -> LearnerState:
        """What a policy needs, as a copy on the host."""


class SingleRun(NamedTuple):
    whole: TrainState
    agent: Agent

    def state(self) -> TrainState:
        return self.whole

    def learner(self) -> LearnerState:
        return host_copy(self.agent.for_acting(self.whole.learner))


class Job(contextlib.ExitStack):
    """Inside its `with` block: `lock`, `load`, then `note` each chunk until it has `ended`.

    Attributes:
        ended: Why it trains no further: a setting's name, "callback", "signal", "divergence", or
            "evaluation" if one raised.
        saves_first: Whether it saves before an evaluation. A host environment can hang or crash
            the process, which a compiled one cannot.
    """

    def __init__(
        self,
        given: Config,
        path: Path,
        programs: Programs,
        callback: Callback | None = None,
        same_code: bool = False,
    ) -> None:
        super().__init__()
        self.path, self._programs, self._callback = path, programs, callback
        self._claim = Claim(given, path, programs, same_code)
        self.writes = self.train.placement.leads
        self.saves_first = isinstance(self.train.source, HostSource)
        self.ended: str | None = None
        self.step = self.signal = 0
        self.stepping = 0.0  # seconds in chunks, since this start

    @property
    def train(self) -> Train:
        return self._claim.train

    @property
    def log(self) -> History:
        return self._progress.log

    @property
    def seconds_allowed(self) -> float:
        """What is left of `stop_seconds`."""
        return (self.train.config.stop_seconds or math.inf) - self._progress.elapsed

    def lock(self) -> None:
        self.enter_context(self._claim.locked())

    def load(self, alone: bool = True) -> TrainState:
        """The newest intact checkpoint, or the start if there is none.

        A run that will not train `alone`, but in a batch, has no use for its own program.
        """
        config, self._progress = self.train.config, Progress(self.path, self.train)
        with self._programs.compiling:
            state = self._progress.load(compile_step=alone)
        self.step = int(state.step)
        self._claim.start(state)
        self.callback(self._claim.forget_what_changed)
        self.enter_context(self._progress).open(self.step)
        finished = self.step >= config.total_steps
        self.ended = "total_steps" if finished else rule_met(config, self.log.records)
        self.start_clock()
        return state

    def compile(self, state: TrainState) -> None:
        with self._programs.compiling:  # once for all runs
            self.train.runner.compile(state)

    def start_clock(self) -> None:
        self._last_save = time.perf_counter()
        self._origin = self._last_save - self._progress.elapsed

    def train_alone(
        self, state: TrainState, stop: StopRequests, show: Callable[[Record], None]
    ) -> TrainState:
        self.start_clock()
        while not self.ended:
            began = time.perf_counter()
            state, metrics = self.train.step(state)
            seconds = time.perf_counter() - began
            show(self.note(metrics, seconds, stop, SingleRun(state, self.train.agent)))
        return state

    def note(
        self, metrics: Mapping[str, np.ndarray], seconds: float, stop: StopRequests, view: View
    ) -> Record:
        """Log a chunk, and evaluate, save or end as is due."""
        config, progress, now = self.train.config, self._progress, time.perf_counter()
        before, self.step = self.step, int(metrics["step"])
        progress.elapsed, self.stepping = now - self._origin, self.stepping + seconds

        def crossed(period: int | None) -> bool:
            return period is not None and self.step // period > before // period

        record: Record = {"step": self.step, "elapsed": progress.elapsed}
        record["steps_per_second"] = (self.step - before) / seconds
        record |= {name: value.item() for name, value in metrics.items() if name != "finite"}
        failure, saved = None, False
        if config.eval_every and (self.step >= config.total_steps or crossed(config.eval_every)):
            if saved := self.saves_first:
                self._save(view, record)
                self.wait_for_save()
            failure = self._add_evaluation(record, view, stop)
        if progress.best.consider(record, view.learner) and saved:
            progress.saver.mark_newest_as_best(progress.best.score)
        self.log.write(record)
        progress.saver.check()

        asked, error = (True, failure) if failure else self._call_back()
        due = now - self._last_save >= (config.checkpoint_seconds or math.inf)
        rule = _RULES.index(rule_met(config, self.log.records))
        self.signal, timed, rule, quits = self.train.placement.agree(
            stop.received, due, rule, asked
        )
        self.ended = _RULES[rule] or ("callback" if quits else "signal" if self.signal else None)
        if saved:
            self.log.sync()
        elif self.ended or timed or crossed(config.checkpoint_every):
            self._save(view, record)
        if error is not None:
            self.ended = "evaluation" if failure else self.ended
            raise error
        return record

    def evaluate(self, view: View, episodes: int, key: jax.Array, stop: StopRequests) -> Evaluation:
        """Raises `Interrupted` on a signal."""
        evaluator = self._programs.evaluator(self.train, episodes)
        hparams = self.train.setup.final_hparams()
        return evaluator(view.learner(), hparams, key, lambda: stop.received)

    def abandon(self, error: NonFiniteError) -> None:
        """End a run that has met NaN. What it saved before stays."""
        self.ended = "divergence"
        self.wait_for_save()
        if self.writes:
            score.write(self.path, self.train.config, None, error=str(error))

    def wait_for_save(self) -> None:
        self._progress.saver.check(wait=True)

    def _save(self, view: View, record: Record) -> None:
        self._claim.forget_what_changed()  # now too, since a kill may come before the end
        self._progress.save(view.state(), record)
        self._last_save = time.perf_counter()

    def _add_evaluation(self, record: Record, view: View, stop: StopRequests) -> Exception | None:
        """Add the score to `record`. An error is returned, to be raised once the run is saved."""
        config = self.train.config
        key = jax.random.fold_in(jax.random.key(config.seed), self.step % 2**32)
        try:
            result = self.evaluate(view, config.eval_episodes, key, stop)
        except Interrupted:
            return None
        except Exception as error:
            error.add_note(
                f"It was raised by an evaluation. The run is saved at step {self.step:,}."
            )
            return error
        record["eval_return"] = result.mean_return
        record |= {f"eval_{INFO}{name}": x for name, x in result.mean_info.items()}
        if result.cut.any():
            record["eval_cut"] = int(result.cut.sum())
        return None

    def _call_back(self) -> tuple[bool, BaseException | None]:
        """Whether to stop, and what the callback raised: that waits until the run is saved."""
        if self._callback is None or not self.writes:
            return False, None
        try:
            answer = self._callback(dict(self.log.records[-1]))
        except BaseException as error:
            return True, error
        return isinstance(answer, bool | np.bool_ | jax.Array) and bool(answer), None
