"""A run's checkpoints: saved in the background, thinned out, and read newest first."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from jaxrl.errors import CheckpointError, DamagedCheckpoint
from jaxrl.runners.state import TrainState
from jaxrl.runs.storage import arrays, atomic
from jaxrl.runs.storage.checkpoint import begin_save, mark_as_best
from jaxrl.types import LearnerState

T = TypeVar("T")


def checkpoints(run_dir: Path) -> list[Path]:
    """Newest first."""
    found = [path for path in run_dir.glob("checkpoints/*") if path.name.isdecimal()]
    return sorted(found, key=lambda path: int(path.name), reverse=True)


def newest_step(run_dir: Path) -> int:
    return max((int(path.name) for path in checkpoints(run_dir)), default=0)


def newest_intact(run_dir: Path, load: Callable[[Path], T], report: Callable[[str], None]) -> T:
    """What `load` gives for the newest checkpoint that it can read."""
    tried: set[Path] = set()
    # The list is made anew each time, since a run that is training adds and deletes checkpoints.
    while path := next((x for x in checkpoints(run_dir) if x not in tried), None):
        tried.add(path)
        try:
            return load(path)
        except DamagedCheckpoint as error:
            if path.exists():
                report(f"checkpoint {path.name} is damaged, trying the one before: {error}")
    raise CheckpointError(f"{run_dir} has no intact checkpoint")


def set_aside_after(run_dir: Path, step: int) -> None:
    """Clear the way for a run that goes on from `step`. Damaged checkpoints are kept, renamed."""
    for path in checkpoints(run_dir):
        if int(path.name) > step:
            atomic.set_aside(path, "damaged")
    for path in run_dir.glob(f"checkpoints/*{atomic.PARTIAL}"):
        atomic.draft(path.with_suffix(""))


class Saver:
    """One save at a time. Leaving the `with` block waits for the last."""

    def __init__(self, run_dir: Path, keep: int, writes: bool) -> None:
        self._writes = writes
        self._run_dir = run_dir
        self._keep = keep
        self._thread = ThreadPoolExecutor(1, "jaxrl-checkpoint")
        # The import takes a while, and the interpreter is idle during a chunk.
        self._saving: Future[Any] | None = self._thread.submit(arrays.load_orbax)

    def save(self, state: TrainState, notes: dict[str, Any], best: LearnerState) -> None:
        self.check(wait=True)
        path = self._run_dir / "checkpoints" / str(int(state.step))
        finish = begin_save(path, state, notes, best, self._writes)
        if self._writes:
            self._saving = self._thread.submit(self._finish, finish)

    def mark_newest_as_best(self, best: dict[str, float] | None) -> None:
        self.check(wait=True)
        if self._writes:
            mark_as_best(checkpoints(self._run_dir)[0], best)

    def check(self, wait: bool = False) -> None:
        """Raise the error of a save that failed in the background."""
        if self._saving is not None and (wait or self._saving.done()):
            saving, self._saving = self._saving, None
            saving.result()

    def _finish(self, finish: Callable[[], None]) -> None:
        finish()
        for path in checkpoints(self._run_dir)[self._keep :]:
            atomic.remove(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self.check()
