"""What a run has on disk besides its record: the log, the checkpoints and the best policy."""

import contextlib
import warnings
from pathlib import Path

import jax

from jaxrl.runners.state import TrainState
from jaxrl.runners.train import Train
from jaxrl.runs.best import Best
from jaxrl.runs.fine_tuning import with_init_from
from jaxrl.runs.logs.metrics import History, MetricsLog, Record, finite
from jaxrl.runs.storage import checkpoint, series


class Progress(contextlib.ExitStack):
    """Call `load`, then `open`. Leaving its `with` block waits for the last save.

    In a cluster every process has one, and only the first writes.
    """

    def __init__(self, path: Path, train: Train) -> None:
        super().__init__()
        self._path, self._train = path, train
        self.best = Best(evaluated=bool(train.config.eval_every))
        self._last: Record | None = None  # the log point of the loaded checkpoint
        self.elapsed = 0.0  # seconds of training, over all starts

    def load(self, compile_step: bool) -> TrainState:
        """The newest intact checkpoint, or the start if there is none."""
        if series.checkpoints(self._path):
            return series.newest_intact(self._path, self._restore, warnings.warn)
        return with_init_from(self._train).init(self._key(), compile_step=compile_step)

    def open(self, step: int) -> None:
        """Go on from the state that was loaded."""
        writes = self._train.placement.leads
        log = (MetricsLog if writes else History)(self._path, step)
        self.log: History = self.enter_context(contextlib.closing(log))
        if self._last and (not log.records or log.records[-1]["step"] < step):
            log.write(self._last)  # the process ended in the evaluation that followed the save
        saver = series.Saver(self._path, self._train.config.keep_checkpoints, writes)
        self.saver = self.enter_context(saver)

    def save(self, state: TrainState, record: Record) -> None:
        """The checkpoint is written in the background."""
        self.log.sync()
        notes = {"elapsed": self.elapsed, "best": self.best.score, "record": finite(record)}
        self.saver.save(state, notes, self.best.learner)

    def _key(self) -> jax.Array:
        return jax.random.key(self._train.config.seed)

    def _restore(self, folder: Path) -> TrainState:
        notes = checkpoint.read_manifest(folder)
        state = checkpoint.restore_state(folder, self._train.init(self._key()), settings="new")
        if notes["best"]:
            like = self._train.agent.for_acting(state.learner)
            self.best.learner = checkpoint.read_acting_learner(folder, like, best=True)
        self.best.score, self.elapsed, self._last = (
            notes["best"],
            notes["elapsed"],
            notes.get("record"),
        )
        return state
