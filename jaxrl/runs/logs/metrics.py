"""metrics.jsonl: a line for each log point."""

import json
import math
import os
import warnings
from pathlib import Path

from jaxrl.errors import CheckpointError
from jaxrl.runs.logs.events import Events
from jaxrl.runs.storage import atomic

Record = dict[str, float]


def finite(record: Record) -> Record:
    """JSON has no NaN, so a metric without a value yet is left out."""
    return {name: x for name, x in record.items() if math.isfinite(x)}


class History:
    """The log as it stood at `step`, in memory. Later lines are of training that is repeated."""

    def __init__(self, run_dir: Path, step: int) -> None:
        self.records = read_log(run_dir, step)

    def write(self, record: Record) -> None:
        self.records.append(finite(record))

    def sync(self) -> None:
        """Make sure that what is written is on disk before a checkpoint that follows it is."""

    def close(self) -> None:
        """Release the files, if there are any."""


class MetricsLog(History):
    """A history that is kept on disk too."""

    def __init__(self, run_dir: Path, step: int) -> None:
        super().__init__(run_dir, step)
        path = run_dir / "metrics.jsonl"
        if step == 0 and path.exists() and path.stat().st_size:
            kept = atomic.set_aside(path, "earlier")
            message = f"{run_dir} has no checkpoint, so it starts over; its log is now {kept.name}"
            warnings.warn(message, stacklevel=2)
        atomic.write(path, "".join(json.dumps(record) + "\n" for record in self.records).encode())
        self._lines = path.open("a", encoding="utf-8")
        self._events = Events(run_dir, self.records)

    def write(self, record: Record) -> None:
        super().write(record)
        print(json.dumps(self.records[-1]), file=self._lines, flush=True)
        self._events.write(self.records[-1])

    def sync(self) -> None:
        os.fsync(self._lines.fileno())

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
