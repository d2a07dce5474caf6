"""Seconds from a command's start to its end or its first update, beside the last release."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmark import released


class Command(NamedTuple):
    words: str  # for Python; {run} is a new directory and {seed} differs in each start
    before: str = ""  # a command that makes what it needs
    first_update: bool = False  # the clock stops there


_TRAIN, _RUN = "-m jaxrl train ppo-cartpole", "--run-dir {run}"
_TRAINED = f"{_TRAIN} --lr 1e-3 --total-steps 2048 {_RUN}"
_SCRIPT = (
    "import jax, jaxrl; jaxrl.cache_compilations(); "
    "jaxrl.make_train(jaxrl.preset('ppo-cartpole'))(jax.random.key({seed}))"
)
PONG = Command(f"-m jaxrl train ppo-pong --log-every 1 {_RUN}", first_update=True)
COMMANDS = {
    "W1 train ppo-cartpole": Command(f"{_TRAIN} --seed {{seed}} {_RUN}"),
    "W2 ppo-pong to its first update": PONG,
    "W3 eval": Command("-m jaxrl eval {run} --seed {seed}", _TRAINED),
    "W4 sweep of two seeds": Command(f"-m jaxrl sweep ppo-cartpole --seeds 2 {_RUN}"),
    "W5 resume": Command(f"{_TRAIN} --lr 1e-3 {_RUN}", _TRAINED),
    "W6 make_train in a script": Command(f'-c "{_SCRIPT}"'),
}


def _once(command: Command, root: Path, cache: Path, seed: int) -> tuple[float, float]:
    """Seconds and peak GB."""

    def start(words: str, cache: Path) -> subprocess.Popen[bytes]:
        given = [word.format(run=run, seed=seed) for word in shlex.split(words)]
        env = os.environ | {"XDG_CACHE_HOME": str(cache)}
        return subprocess.Popen([sys.executable, *given], cwd=root, env=env, stdout=out, stderr=out)

    with tempfile.TemporaryDirectory() as run, tempfile.TemporaryFile() as out:
        if command.before:
            start(command.before, cache.with_name("before")).wait()
        began, log = time.perf_counter(), Path(run, "metrics.jsonl")
        process = start(command.words, cache)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if command.first_update and log.exists() and log.stat().st_size:
                seconds = time.perf_counter() - began
                process.kill()
                return seconds, os.wait4(process.pid, 0)[2].ru_maxrss / 1e6
            time.sleep(0.01)
        if ended[1]:
            out.seek(0)
            raise RuntimeError(f"{command.words} failed:\n{out.read().decode()}")
        return time.perf_counter() - began, ended[2].ru_maxrss / 1e6


def cold_and_warm(command: Command, roots: list[Path], repeats: int) -> np.ndarray:
    """Medians, as (cold or warm, root, seconds or GB). The roots take turns."""
    with tempfile.TemporaryDirectory() as caches:
        found = [
            [
                [
                    _once(command, root, Path(caches, f"{turn}-{i}"), seed)
                    for i, root in enumerate(roots)
                ]
                for seed in (0, 1)
            ]
            for turn in range(repeats)
        ]
    return np.median(found, 0)


def report(command: Command, repeats: int) -> str:
    found = cold_and_warm(command, [released.root(x) for x in (False, True)], repeats)
    return "; ".join(
        f"{name} {old[0] / new[0]:.2f}x sooner ({new[0]:.1f} s, {old[0]:.1f} s; "
        f"{new[1]:.2f} GB, {old[1]:.2f} GB)"
        for name, (new, old) in zip(("cold", "warm"), found, strict=True)
    )
