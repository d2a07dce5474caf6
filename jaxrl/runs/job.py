"""One run while it trains: its directory, log, best policy and checkpoints."""

import contextlib
import math
import time
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxrl.config import Config
from jaxrl.config.files import to_dict
from jaxrl.errors import ConfigError, NonFiniteError
from jaxrl.runners import cluster
from jaxrl.runners.state import TrainState
from jaxrl.runs import fingerprint, identity
from jaxrl.runs.evaluation import Interrupted
from jaxrl.runs.metrics import History, MetricsLog, Record
from jaxrl.runs.programs import Programs
from jaxrl.runs.signals import StopRequests
from jaxrl.runs.stopping import RULES, rule_met
from jaxrl.runs.storage import checkpoint, directory, score, series

Callback = Callable[[Record], Any]
"""Gets each log point's metrics. Returning True stops the run."""

_RULES = (None, *RULES)


class View(Protocol):
    """A run's state after a chunk. In a batch, fetching it costs, so that waits until needed."""

    def state(self) -> TrainState: ...

    def learner(self) -> Any:
        """What a policy needs, as a copy on the host."""


class Alone(NamedTuple):
    whole: TrainState

    def state(self) -> TrainState:
        return self.whole

    def learner(self) -> Any:
        return jax.tree.map(np.array, self.whole.learner.for_acting())


class Job(contextlib.ExitStack):
    """Inside its `with` block: `claim`, `load`, then `note` each chunk until it has `ended`.

    Attributes:
        ended: Why it trains no further: a setting's name, "callback", "signal", "divergence", or
            "evaluation" if one raised.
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
        self.given, self.path = given, path
        self._programs, self._callback, self._same_code = programs, callback, same_code
        # Taken once, before any run of a sweep has trained. Making an environment may change it.
        before = identity.fingerprint_of(given)
        self._recognize()
        self._objects = fingerprint.steady(self._fingerprint(), before)
        self._check_objects()
        self.writes = self.train.placement.leads
        self.ended: str | None = None
        self.step = self.signal = 0
        self.stepping = 0.0  # seconds in chunks, since this start
        self._notes: dict[str, Any] = {"elapsed": 0.0, "best": None}  # saved with the state
        self._best_learner: Any = None

    def _recognize(self) -> None:
        """Take over what the directory's first start decided, or refuse it as another run's."""
        self._earlier = directory.read_record(self.path)
        self.train = identity.continued(self.path, self._earlier, self.given, self._programs)

    def _fingerprint(self) -> fingerprint.Fingerprint:
        return identity.fingerprint_of(self.train.config, self.train.source.name)

    def _check_objects(self) -> None:
        if not self._same_code:
            identity.check_objects(self.path, self._earlier, self._objects)

    def claim(self) -> None:
        if self.writes:
            self.enter_context(directory.locked(self.path))
        self._check_alike(to_dict(self.train.config), "config")
        self._recognize()  # another process may have used the directory meanwhile
        self._check_objects()

    def load(self) -> TrainState:
        """The newest intact checkpoint, or the start if there is none."""
        train, key = self.train, jax.random.key(self.train.config.seed)
        if series.checkpoints(self.path):
            state = series.newest_intact(self.path, lambda x: self._restore(x, key), warnings.warn)
        else:
            state = train.init(key)
        self.step = int(state.step)
        self._check_alike(self.step, f"{self.path}, on a shared file system")
        if self.writes:
            directory.write_record(self.path, train, self.given, self._objects, self._earlier)
            self.callback(self._forget_what_changed)
            series.set_aside_after(self.path, self.step)
        log = (MetricsLog if self.writes else History)(self.path, self.step)
        self.log: History = self.enter_context(contextlib.closing(log))
        saver = series.Saver(self.path, train.config.keep_checkpoints, self.writes)
        self._saver = self.enter_context(saver)
        finished = self.step >= train.config.total_steps
        self.ended = "total_steps" if finished else rule_met(train.config, log.records)
        self.start_clock()
        return state

    def _forget_what_changed(self) -> None:
        """What the run itself has changed, such as a counter in a closure, is no setting."""
        if (steady := fingerprint.steady(self._objects, self._fingerprint())) != self._objects:
            directory.write_record(self.path, self.train, self.given, steady, self._earlier)

    def compile(self, state: TrainState) -> None:
        """XLA lets go of the interpreter, so the log's slow imports cost nothing meanwhile."""
        with self._programs.compiling, ThreadPoolExecutor(1) as thread:  # once for all runs
            preparing = thread.submit(self.log.prepare)
            self.train.compile(state)
            preparing.result()

    def start_clock(self) -> None:
        self._last_save = time.perf_counter()
        self._origin = self._last_save - self._notes["elapsed"]

    def train_alone(
        self, state: TrainState, stop: StopRequests, show: Callable[[Record], None]
    ) -> TrainState:
        self.start_clock()
        while not self.ended:
            began = time.perf_counter()
            state, metrics = self.train.step(state)
            show(self.note(metrics, time.perf_counter() - began, stop, Alone(state)))
        return state

    def note(
        self, metrics: dict[str, Any], seconds: float, stop: StopRequests, view: View
    ) -> Record:
        """Log a chunk, and evaluate, save or end as is due."""
        config, now = self.train.config, time.perf_counter()
        before, self.step = self.step, int(metrics["step"])
        self._notes["elapsed"], self.stepping = now - self._origin, self.stepping + seconds

        def crossed(period: int | None) -> bool:
            return period is not None and self.step // period > before // period

        record: Record = {"step": self.step, "elapsed": self._notes["elapsed"]}
        record["steps_per_second"] = (self.step - before) / seconds
        record |= {name: value.item() for name, value in metrics.items() if name != "finite"}
        failure = None
        if config.eval_every and (self.step >= config.total_steps or crossed(config.eval_every)):
            failure = self._evaluate(record, view, stop)
        self._keep_if_best(record, view)
        self.log.write(record)
        self._saver.check()

        asked, error = (True, failure) if failure else self._call_back()
        due = now - self._last_save >= (config.checkpoint_seconds or math.inf)
        rule = _RULES.index(rule_met(config, self.log.records))
        self.signal, timed, rule, quits = self._agree(stop.received, due, rule, asked)
        self.ended = _RULES[rule] or ("callback" if quits else "signal" if self.signal else None)
        if self.ended or timed or crossed(config.checkpoint_every):
            self.log.sync()
            self._saver.save(view.state(), dict(self._notes), self._best_learner)
            self._last_save = time.perf_counter()
        if error is not None:
            self.ended = "evaluation" if failure else self.ended
            raise error
        return record

    def _evaluate(self, record: Record, view: View, stop: StopRequests) -> Exception | None:
        """Add the score to `record`. An error is returned, to be raised once the run is saved."""
        config = self.train.config
        key = jax.random.fold_in(jax.random.key(config.seed), self.step % 2**32)
        try:
            evaluator = self._programs.evaluator(self.train, config.eval_episodes)
            result = evaluator(view.learner(), key, lambda: stop.received)
        except Interrupted:
            return None
        except Exception as error:
            error.add_note(
                f"It was raised by an evaluation. The run is saved at step {self.step:,}."
            )
            return error
        record["eval_return"] = result.mean_return
        if result.cut.any():
            record["eval_cut"] = int(result.cut.sum())
        return None

    def abandon(self, error: NonFiniteError) -> None:
        """End a run that has met NaN. What it saved before stays."""
        self.ended = "divergence"
        self.wait_for_save()
        if self.writes:
            score.write(self.path, self.train.config, None, error=str(error))

    def wait_for_save(self) -> None:
        self._saver.check(wait=True)

    def _call_back(self) -> tuple[bool, BaseException | None]:
        """Whether to stop, and what the callback raised: that waits until the run is saved."""
        if self._callback is None or not self.writes:
            return False, None
        try:
            answer = self._callback(dict(self.log.records[-1]))
        except BaseException as error:
            return True, error
        return isinstance(answer, bool | np.bool_ | jax.Array) and bool(answer), None

    def _restore(self, folder: Path, key: jax.Array) -> TrainState:
        notes = checkpoint.read_manifest(folder)
        state = checkpoint.restore_state(folder, self.train.init(key), settings="new")
        like = state.learner.for_acting()
        self._best_learner = notes["best"] and checkpoint.read_acting_learner(folder, like, True)
        self._notes = {name: notes[name] for name in self._notes}
        return state

    def _keep_if_best(self, record: Record, view: View) -> None:
        measure = "eval_return" if self.train.config.eval_every else "episode_return"
        best, found = self._notes["best"], record.get(measure, math.nan)
        fresh = math.isfinite(found) and (measure == "eval_return" or record["episodes"] > 0)
        # Scores by another measure, from before evaluation was switched on or off, do not compare.
        if fresh and (best is None or found >= best.get(measure, -math.inf)):
            self._notes["best"] = {measure: found, "step": record["step"]}
            self._best_learner = view.learner()

    def _agree(self, *flags: int) -> list[int]:
        """The largest of each flag over the run's processes, so that they all decide alike."""
        return cluster.any_process(*flags) if self.train.placement.processes > 1 else list(flags)

    def _check_alike(self, value: object, what: str) -> None:
        mark = zlib.crc32(repr(value).encode()) // 2
        if sum(self._agree(mark, -mark)):  # the largest minus the smallest
            raise ConfigError(f"all processes need the same {what}")
