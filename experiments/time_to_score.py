"""Seconds of training until the mean of the last 32 games reaches a score, over several seeds.

    python experiments/time_to_score.py dqn-pong --score 18 --seconds 45 --seeds 5
    python experiments/time_to_score.py dqn-pong --env Boxing-v5 --seconds 60

Start-up and compilation are not counted. Without --score it reports the mean at the time limit.
"""

import argparse
import math

from benchmark import to_score

import jaxrl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("preset")
    parser.add_argument("--env")
    parser.add_argument("--score", type=float, default=math.inf)
    parser.add_argument("--seconds", type=float, default=math.inf)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    config = jaxrl.preset(args.preset, **{"env": args.env} if args.env else {})
    times = to_score.times(config, args.score, args.seconds, args.seeds)
    if args.score < math.inf:
        print(f"to {args.score}: {to_score.summary(times)}")


if __name__ == "__main__":
    main()
