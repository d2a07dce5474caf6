"""Train presets on several seeds, and fail if one misses its mark.

    python experiments/presets.py                        # the quick ones, as CI does
    python experiments/presets.py 'ppo-minatar-*' --seeds 1
    python experiments/presets.py '*-breakout' --record  # also store the scores and curves

A seed's score is its final policy's mean over 100 fresh episodes, or 30 on Atari.
"""

import argparse
import fnmatch
import json
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax

import jaxrl
from jaxrl import presets
from jaxrl.sweeps.plot import read_curves

QUICK = ["*-cartpole", "*-pendulum"]


def hardware() -> str:
    if (device := jax.devices()[0]).platform != "cpu":
        return device.device_kind
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} {model[1] if model else 'CPU'} core{'s' * (cores > 1)}"


def measure(name: str, seeds: int, folder: Path) -> dict[str, Any]:
    runs = jaxrl.sweep(jaxrl.preset(name), folder, seeds=seeds, quiet=True).runs
    steps, returns, _ = read_curves([folder], "step", "episode_return")[0].band()
    clocks = read_curves([folder], "elapsed", "step")[0].runs.values()
    return {
        "scores": [run.score and round(run.score, 2) for run in runs],
        "seconds": round(statistics.median(clock[0, -1] for clock in clocks), 1),
        "hardware": hardware(),
        "settings": presets.digest(runs[0].config),
        "curve": [[int(x), round(y, 1)] for x, y in zip(steps[3::4], returns[3::4], strict=True)],
    }


def record(name: str, found: dict[str, Any]) -> None:
    measured = json.loads(presets.MEASURED.read_bytes()) | {name: found}
    lines = (f"{json.dumps(key)}: {json.dumps(measured[key])}" for key in sorted(measured))
    presets.MEASURED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("presets", nargs="*", default=QUICK, help="names, or patterns with *")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--run-dir", help="keep the runs here, and resume them")
    parser.add_argument("--record", action="store_true", help="follow it with write_docs.py")
    args = parser.parse_args(argv)
    matches = {x: fnmatch.filter(presets.names(), x.lower()) for x in args.presets}
    for pattern in (x for x in matches if not matches[x]):
        parser.error(f"no preset matches {pattern!r}")

    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in dict.fromkeys(name for found in matches.values() for name in found):
            found = measure(name, args.seeds, Path(args.run_dir or scratch, name))
            mark = presets.cards()[name].mark
            passed = all(score is not None and score >= mark for score in found["scores"])
            verdict = "passes" if passed else "MISSES"
            print(f"{name}: {found['scores']} {verdict} {mark} in {found['seconds']} s", flush=True)
            missed += not passed
            if args.record:
                record(name, found)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
