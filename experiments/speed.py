"""Time jaxrl beside its peers or its last release on equal work, and check that it learns as well.

    python experiments/speed.py            # every row that this machine can run
    python experiments/speed.py C1 G10     # only these
    python experiments/speed.py T          # the races to a score, which are run only by name

`gpu.py check` runs the G rows with their targets and time limits.

Needs the `peers` and `envpool` extras. Speeds are medians of turns, without start-up and
compilation, which are shown beside them. It fails if jaxrl scores under 80% of its peer.
"""

import argparse
import subprocess
import sys

from benchmark import contest, startup, to_score
from benchmark.rows import CPU_ROWS, RACES, gpu_rows

import jaxrl

ROWS = CPU_ROWS | gpu_rows()
# In another process, so that this one leaves the GPU to the contenders.
DEVICE = "import jax; print(jax.default_backend(), jax.devices()[0].device_kind, jax.__version__)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help="such as C1, or G for all G rows")
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    print(device := subprocess.check_output([sys.executable, "-c", DEVICE], text=True).strip())
    wanted = {x.upper() for x in args.rows} or ({"C", "W"} if device.startswith("cpu") else {"G"})

    sound = True
    for name in (*ROWS, *RACES, *startup.COMMANDS, *to_score.ROWS):
        if not wanted & {name.split()[0], name[0]}:
            continue
        print(f"{name}: ", end="", flush=True)
        if name in to_score.ROWS:  # these come last, since they take the GPU for this process
            preset, terms = to_score.ROWS[name]
            print(to_score.summary(to_score.times(jaxrl.preset(preset), **terms)))
        elif name in RACES:
            print(contest.race(*RACES[name]), flush=True)
        elif name in startup.COMMANDS:
            print(startup.report(startup.COMMANDS[name], min(3, args.repeats)), flush=True)
        else:
            try:
                text, learned = contest.report(contest.contest(ROWS[name], args.repeats))
            except ModuleNotFoundError as error:
                text, learned = f"skipped without {error.name}", True
            sound &= learned
            print(text, flush=True)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
