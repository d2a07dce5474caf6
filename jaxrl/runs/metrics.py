"""metrics.jsonl, and the same figures as TensorBoard events."""

import json
import math
import os
import time
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

from jaxrl.errors import CheckpointError
from jaxrl.runs.storage import atomic

Record = dict[str, float]


class History:
    """The log as it stood at `step`, in memory. Later lines are of training that is repeated."""

    def __init__(self, run_dir: Path, step: int) -> None:
        self.records = read_log(run_dir, step)

    def write(self, record: Record) -> None:
        """JSON has no NaN, so a metric without a value yet is left out."""
        self.records.append({name: x for name, x in record.items() if math.isfinite(x)})

    def sync(self) -> None:
        """Make sure that what is written is on disk before a checkpoint that follows it is."""

    def close(self) -> None:
        """Release the files, if there are any."""


class MetricsLog(History):
    """A history that is kept on disk too."""

    def __init__(self, run_dir: Path, step: int) -> None:
        super().__init__(run_dir, step)
        path = run_dir / "metrics.jsonl"
        atomic.write(path, "".join(json.dumps(record) + "\n" for record in self.records).encode())
        self._lines = path.open("a", encoding="utf-8")

        # The events are rebuilt from the lines, so that a kill cannot leave the two apart.
        for old in run_dir.glob("events.out.tfevents.*.jaxrl"):
            old.unlink()
        self._events = RecordWriter(str(run_dir / f"events.out.tfevents.{time.time_ns()}.jaxrl"))
        self._emit(file_version="brain.Event:2")
        self._emit(session_log=SessionLog(status=SessionLog.START))  # a viewer drops what it had
        self._origin = time.time() - (self.records[-1]["elapsed"] if self.records else 0)
        for record in self.records:
            self._emit_scalars(record)

    def write(self, record: Record) -> None:
        super().write(record)
        print(json.dumps(self.records[-1]), file=self._lines, flush=True)
        self._emit_scalars(self.records[-1])
        self._events.flush()

    def sync(self) -> None:
        os.fsync(self._lines.fileno())

    def _emit_scalars(self, record: Record) -> None:
        values = [{"tag": tag, "simple_value": x} for tag, x in record.items() if tag != "step"]
        when = self._origin + record["elapsed"]
        self._emit(wall_time=when, step=record["step"], summary={"value": values})

    def _emit(self, **event: Any) -> None:
        self._events.write(Event(**{"wall_time": time.time()} | event).SerializeToString())

    def close(self) -> None:
        self._lines.close()
        self._events.close()


def read_log(run_dir: Path, step: float = math.inf) -> list[Record]:
    path = run_dir / "metrics.jsonl"
    records: list[Record] = []
    # What follows the last line end was cut off by a kill.
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else [], 1):
        if (records[-1]["step"] if records else 0) >= step:
            break
        try:
            record = json.loads(line)
            if record["step"] <= step:
                records.append(record)
        except (ValueError, KeyError, TypeError):
            raise CheckpointError(f"{path}, line {number} is damaged; mend or delete it") from None
    return records
