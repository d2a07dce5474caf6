"""Seconds from a command's start to its first update, and to its help."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = sys.executable, "-m", "jaxrl"


def first_update(preset: str, cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = *COMMAND, "train", preset, "--run-dir", folder, "--log-every=1", "--quiet"
        began, log = time.perf_counter(), Path(folder, "metrics.jsonl")
        with subprocess.Popen(words, env=os.environ | {"XDG_CACHE_HOME": cache}) as process:
            while not (log.exists() and log.stat().st_size):
                if process.poll() is not None:
                    raise RuntimeError(f"{preset} ended before its first update")
                time.sleep(0.01)
            process.kill()
            return time.perf_counter() - began


def cold_and_warm(preset: str, repeats: int) -> tuple[float, float]:
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            times.append([first_update(preset, cache) for _ in ("cold", "warm")])
    cold, warm = map(statistics.median, zip(*times, strict=True))
    return cold, warm


def report(repeats: int) -> str:
    lines, helps = [], []
    for preset in ("ppo-pong", "ppo-cartpole"):
        cold, warm = cold_and_warm(preset, repeats)
        lines.append(f"  {preset}: {cold:.1f} s cold, {warm:.1f} s with a warm cache")
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
        helps.append(time.perf_counter() - began)
    return "\n".join([f"--help in {statistics.median(helps):.2f} s", *lines])
