"""A sweep beside a bare `jit(vmap(train))` of the same work, each in a process of its own.

    python experiments/sweep_cost.py

Both times run from the process's start to its end, with no compilation cache.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

BARE = """
import jax, jaxrl
train = jaxrl.make_train(jaxrl.preset({preset!r}))
keys = jax.vmap(jax.random.key)(jax.numpy.arange({seeds}))
jax.block_until_ready(jax.jit(jax.vmap(train))(keys))
"""


def seconds(*words: str) -> float:
    start = time.perf_counter()
    cold = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    subprocess.run([sys.executable, *words], check=True, capture_output=True, env=cold)
    return time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("preset", nargs="?", default="ppo-cartpole")
parser.add_argument("--seeds", type=int, default=16)
parser.add_argument("--repeats", type=int, default=3)
args = parser.parse_args()

times = []
for _ in range(args.repeats):
    with tempfile.TemporaryDirectory() as folder:
        sweep = "-m", "jaxrl", "sweep", args.preset, f"--seeds={args.seeds}", "--run-dir", folder
        times.append((seconds(*sweep), seconds("-c", BARE.format(**vars(args)))))
swept, bare = map(statistics.median, zip(*times, strict=True))
print(f"sweep {swept:.1f} s, bare {bare:.1f} s: {swept / bare:.2f}x")
