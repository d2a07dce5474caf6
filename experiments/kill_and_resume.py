"""Kill a run with SIGKILL at random moments, some during saves, and compare it with a calm one.

python experiments/kill_and_resume.py [--kills 50] [--preset ppo-cartpole]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHUNK = 20_480
CLOCKS = ("elapsed", "steps_per_second")


def outcome(run_dir: Path) -> tuple[dict[str, int], list[dict[str, float]]]:
    """Checksums of the final state and of the best policy, and the metrics without the clocks."""
    last = max(run_dir.glob("checkpoints/*"), key=lambda path: int(path.name))
    records = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
    metrics = [{name: x for name, x in record.items() if name not in CLOCKS} for record in records]
    return json.loads((last / "manifest.json").read_text())["items"], metrics


def wait_for(process: subprocess.Popen[bytes], run_dir: Path, pattern: str) -> None:
    """Until a file appears that is newer than this call."""
    start = time.time()
    while process.poll() is None:
        for path in run_dir.glob(pattern):
            try:
                if path.stat().st_mtime > start:
                    return
            except FileNotFoundError:
                pass
        time.sleep(0.001)
    raise SystemExit(f"the run ended by itself, with status {process.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--preset", default="ppo-cartpole")
    args = parser.parse_args()
    rng = random.Random(0)

    with tempfile.TemporaryDirectory() as scratch:
        calm, harried = Path(scratch, "calm"), Path(scratch, "RL [2027]", "net=[64, 64]")
        # Shared compiled programs make the restarts quicker.
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(scratch, "cache"))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        command = [sys.executable, "-m", "jaxrl", "train", args.preset, "--quiet"]
        command += [f"--total-steps={CHUNK * 8 * (args.kills + 1)}", f"--log-every={CHUNK}"]
        command += [f"--checkpoint-every={CHUNK * 2}", "--run-dir"]
        subprocess.run([*command, calm], check=True)

        during_saves = 0
        for kill in range(args.kills):
            with subprocess.Popen([*command, harried]) as process:
                if kill % 10 == 0:  # during start-up
                    time.sleep(rng.uniform(0, 3))
                elif kill % 2:
                    wait_for(process, harried, "checkpoints/*.partial")
                    time.sleep(rng.uniform(0, 0.1))
                else:  # after a whole save, so that the run gets on and has much to resume from
                    wait_for(process, harried, "checkpoints/*[0-9]")
                    time.sleep(rng.uniform(0, 0.3))
                process.kill()
            during_saves += any(harried.glob("checkpoints/*.partial"))
        reached = max((int(p.stem) for p in harried.glob("checkpoints/*")), default=0)
        subprocess.run([*command, harried], check=True)

        (state, metrics), expected = outcome(harried), outcome(calm)
        print(f"{args.kills} kills up to step {reached:,}; {during_saves} left a half-written save")
        print(f"same state: {state == expected[0]}")
        print(f"same {len(metrics)} log points: {metrics == expected[1]}")
        raise SystemExit((state, metrics) != expected)


if __name__ == "__main__":
    main()
