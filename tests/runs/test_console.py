"""Progress, as a log file and a terminal get it."""

import io
import math
import sys

import pytest

import jaxrl
from jaxrl.runs.logs import console
from tests.probes import settings


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    return now


def point(step, **more):
    return {"step": step, "steps_per_second": 10, "episode_return": 1.5} | more


@pytest.mark.parametrize(("allowed", "left"), [(math.inf, "0:01:00"), (45, "0:00:15")])
def test_the_time_left_comes_from_the_steps_of_this_start(clock, capsys, allowed, left):
    display = console.Display(1000, quiet=False)
    display.begin(700, allowed)
    clock[0] = 30
    display.show(point(800, **{"info/success": 0.25, "info/unknown": math.nan}))
    line = f" 80%  step 800  10 steps/s  return 1.5  success 0.25  {left} left\n"
    assert capsys.readouterr().err == line


def test_a_day_fills_few_plain_lines_even_if_colours_are_forced(clock, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with console.Display(86_400, quiet=False) as display:
        for clock[0] in range(5, 86_401, 5):
            display.show(point(clock[0]))
    text = capsys.readouterr().err
    assert 288 < text.count("\n") < 400 and not {"\x1b", "\r"} & set(text)
    assert text.endswith("100%  step 86,400  10 steps/s  return 1.5\n")


def test_a_terminal_gets_a_bar_in_which_brackets_are_text(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with console.Display(10, quiet=False) as display:
        display.advance(5, "network=[/red]")
    assert "━" in terminal.getvalue() and " 50%  network=[/red]" in terminal.getvalue()


def test_a_sweep_counts_its_runs_and_those_from_before(tmp_path, capsys):
    jaxrl.sweep(settings("a2c"), tmp_path, seeds=1, episodes=2, quiet=True)
    jaxrl.sweep(settings("a2c"), tmp_path, seeds=2, episodes=2)
    lines = capsys.readouterr().err.splitlines()
    assert lines[1] == "compiling"
    assert lines[2].startswith(" 62%  1 of 2 runs done") and "left" not in lines[2]
    assert lines[3].startswith("100%  2 of 2 runs done  return ") and lines[3].endswith("seed-1")
