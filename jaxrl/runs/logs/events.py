"""A run's log as TensorBoard events."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jaxrl.deferred import deferred


class Events:
    """They are rebuilt from the log so far, so that a kill cannot leave the two apart.

    A thread writes them, since tensorboardX is slow to import and waits for the disk at each flush.
    """

    def __init__(self, run_dir: Path, records: Sequence[Mapping[str, float]]) -> None:
        self._origin = time.time() - (records[-1]["elapsed"] if records else 0)
        self._thread = ThreadPoolExecutor(1, "jaxrl-events")
        self._pending = [self._thread.submit(self._open, run_dir, list(records))]

    def write(self, record: Mapping[str, float]) -> None:
        """Raises the error of an earlier write that has failed."""
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        self._pending.append(self._thread.submit(self._write, [record]))

    def close(self) -> None:
        self._pending.append(self._thread.submit(lambda: self._file.close()))
        self._thread.shutdown()
        for write in self._pending:
            write.result()

    def _open(self, run_dir: Path, records: Sequence[Mapping[str, float]]) -> None:
        with deferred("google.cloud.storage"):
            from tensorboardX.proto.event_pb2 import Event, SessionLog
            from tensorboardX.record_writer import RecordWriter

        for old in run_dir.glob("events.out.tfevents.*.jaxrl"):
            old.unlink()
        self._event = Event
        self._file = RecordWriter(str(run_dir / f"events.out.tfevents.{time.time_ns()}.jaxrl"))
        self._emit(file_version="brain.Event:2")
        self._emit(session_log=SessionLog(status=SessionLog.START))  # a viewer drops what it had
        self._write(records)

    def _write(self, records: Sequence[Mapping[str, float]]) -> None:
        for record in records:
            values = [{"tag": tag, "simple_value": x} for tag, x in record.items() if tag != "step"]
            when = self._origin + record["elapsed"]
            self._emit(wall_time=when, step=record["step"], summary={"value": values})
        self._file.flush()

    def _emit(self, **event: Any) -> None:
        self._file.write(self._event(**{"wall_time": time.time()} | event).SerializeToString())
