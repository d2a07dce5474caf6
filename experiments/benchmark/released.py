"""jaxrl's last release as a contender. It is taken from git, and gets only public calls."""

import compileall
import functools
import importlib
import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import jax

from benchmark.contest import Contender

COMMIT = "fd718b9"
HERE = Path(__file__).parents[2]


@functools.cache
def _unpacked() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.check_output(["git", "archive", COMMIT, "jaxrl"], cwd=HERE)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder.name, filter="data")
    return folder


def root(released: bool) -> Path:
    """The folder that holds the package, with its bytecode made as an installation has it."""
    folder = Path(_unpacked().name) if released else HERE
    compileall.compile_dir(folder / "jaxrl", quiet=1)
    return folder


def train(released: bool, settings: dict[str, Any], steps: int) -> Contender:
    """For a process of its own, in which it takes the place of the jaxrl that was imported."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "jaxrl"]:
        del sys.modules[name]
    sys.path.insert(0, str(root(released)))
    jaxrl = importlib.import_module("jaxrl")
    training = jaxrl.make_train(settings | {"total_steps": 10**9, "log_every": steps})
    state = training.init(jax.random.key(0))

    def work() -> int:
        nonlocal state
        before = int(state.step)
        state, metrics = training.step(state)
        return int(metrics["step"]) - before

    return Contender(work)
