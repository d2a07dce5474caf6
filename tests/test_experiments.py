"""The research scripts, at a small size."""

import csv
import re
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "experiments"
EXAMPLES = ["sweep_minatar", "own_environment", "own_loss", "tracked_run"]


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *flags])
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_use_public_names_only(name):
    assert not re.search(r"from jaxrl|import jaxrl\.", (FOLDER / f"{name}.py").read_text())


@pytest.mark.slow
def test_the_sweep(script, tmp_path):
    script("sweep_minatar", "--games", "Breakout", "--seeds", "1", "--steps", "8192")
    rates = [row["lr"] for row in csv.DictReader((tmp_path / "summary.csv").open())]
    assert rates == ["0.0001", "0.0003", "0.001", "0.003"] and (tmp_path / "curves.png").exists()


@pytest.mark.slow
def test_the_own_environment_is_learned_with_memory(script):
    assert float(script("own_environment", "--steps", "15000").split()[-1]) > 0.9


@pytest.mark.slow
def test_the_own_loss(script, tmp_path):
    assert "model_coef" in script("own_loss", "--seeds", "1", "--steps", "4096")
    assert "model_error" in (tmp_path / "model_coef=0.1/seed-0/metrics.jsonl").read_text()


def test_the_tracked_run(script):
    assert "ended by stop_return" in script("tracked_run", "--score", "100")
