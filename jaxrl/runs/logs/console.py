"""Progress: a bar in a terminal, and whole lines in a notebook or a log file."""

import math
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from jaxrl.runners.summary import INFO
from jaxrl.runs.logs.metrics import Record

# Lines come a twentieth of the time so far apart, within these seconds, so a long log stays short.
_LEAST_GAP, _LONGEST_GAP = 10, 300


class Display:
    """Notes and progress on standard error."""

    def __init__(self, total_steps: int, quiet: bool) -> None:
        # In a notebook, rich would make a separate block of HTML of each line.
        self._console = Console(
            stderr=True,
            quiet=quiet,
            markup=False,
            emoji=False,
            highlight=False,
            force_jupyter=False,
        )
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            # FORCE_COLOR, which notebooks set, makes rich take any stream for a terminal.
            disable=quiet or not (self._console.is_terminal and self._console.file.isatty()),
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=total_steps)
        self.quiet, self._total = quiet, total_steps
        self.begin(0)

    def begin(self, done: int, seconds_allowed: float = math.inf) -> None:
        """Start the clock from which the time left is estimated."""
        self._first, self._began, self._allowed = done, time.monotonic(), seconds_allowed
        self._next_line = 0.0
        self._bar.update(self._task, completed=done)

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(line, soft_wrap=True)

    def show(self, record: Record) -> None:
        step = f"step {record['step']:,}"
        if "eval_return" in record:
            cut = record.get("eval_cut")
            note = f"; {cut} episodes were cut at eval_max_steps" if cut else ""
            scores = f"{record['eval_return']:,.1f}{_info(record, f'eval_{INFO}')}"
            self.say(f"{step}: evaluation {scores}{note}")
        text = f"{step}  {record['steps_per_second']:,.0f} steps/s"
        if math.isfinite(record["episode_return"]):
            text += f"  return {record['episode_return']:,.1f}"
        self.advance(record["step"], text + _info(record, INFO))

    def advance(self, done: float, text: str) -> None:
        spent = time.monotonic() - self._began
        text = f"{min(100, int(100 * done / self._total)):3}%  {text}"
        if self._first < done < self._total:
            left = min(spent * (self._total - done) / (done - self._first), self._allowed - spent)
            text += f"  {timedelta(seconds=math.ceil(min(max(left, 0), 1e9)))} left"
        self._bar.update(self._task, completed=done, description=text)
        if self._bar.disable and (spent >= self._next_line or done >= self._total):
            self.say(text)
            self._next_line = spent + min(max(spent / 20, _LEAST_GAP), _LONGEST_GAP)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()


def _info(record: Record, prefix: str) -> str:
    own = {x.removeprefix(prefix): y for x, y in record.items() if x.startswith(prefix)}
    return "".join(f"  {name} {x:.3g}" for name, x in own.items() if math.isfinite(x))
