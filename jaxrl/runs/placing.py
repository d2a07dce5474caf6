"""Which kind of device a run goes to, where there is a choice."""

import math
from typing import Any

import jax

from jaxrl.config import Config
from jaxrl.runners.chunk import blank_learner
from jaxrl.runners.devices import platforms
from jaxrl.runners.make import make_train
from jaxrl.runners.train import Train

# Multiply-adds for one step of all environments, with its share of the learning. Two CPU cores take
# 100 microseconds or more for this many, and a GPU launches that step's kernels in about as long.
_HEAVY = 10_000_000


def place(config: Config, earlier: dict[str, Any] | None) -> tuple[Config, str]:
    """`config` on the kind of device that suits it, and why. `earlier` is its run's record."""
    choices = platforms()
    if config.platform is not None or len(choices) == 1:
        return config, ""
    if earlier and (kept := earlier["config"]["platform"]) in choices:
        return config.replace(platform=kept), " (as at its last start; platform overrides that)"
    on_cpu = config.replace(platform="cpu")
    several = config.devices + vars(config).get("actor_devices", 0) > 1
    if several or _is_heavy(make_train(on_cpu)):
        return config.replace(platform=choices[0]), ""
    return on_cpu, f" (too little work for the {choices[0]}; platform overrides that)"


def _is_heavy(train: Train) -> bool:
    if "pixels" in train.source.spec.traits:
        return True
    with train.placement.as_default():
        params = blank_learner(train.agent).params
    size = sum(math.prod(x.shape) for x in jax.tree.leaves(params))
    # A gradient costs three times what acting does.
    return size * train.config.num_envs * (1 + 3 * train.config.sample_reuse) > _HEAVY
