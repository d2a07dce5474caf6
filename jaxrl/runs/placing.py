"""Which kind of device a run goes to, where there is a choice."""

import math
from typing import Any

import jax

from jaxrl.config import Config
from jaxrl.runners.chunk import blank_learner
from jaxrl.runners.make import make_train
from jaxrl.runners.train import Train
from jaxrl.runs.profiling import platforms, time_on

# Parameters x environments. With learning, a CPU needs milliseconds for each such step, and an
# accelerator launches all of its kernels in less. Past it, timing the CPU would be a waste.
_HEAVY = 10_000_000
_MARGIN = 1.1  # by which the CPU has to win, so that noise does not move a run between devices


def place(config: Config, earlier: dict[str, Any] | None) -> tuple[Config, str]:
    """`config` on the kind of device that suits it, and why. `earlier` is its run's record."""
    choices = platforms()
    if config.platform is not None or len(choices) == 1:
        return config, ""
    if earlier and (kept := earlier["config"]["platform"]) in choices:
        return config.replace(platform=kept), " (as at its last start; platform overrides that)"
    train = make_train(config)
    if config.devices + vars(config).get("actor_devices", 0) > 1 or _is_heavy(train):
        return config.replace(platform=choices[0]), ""
    default, cpu = (time_on(config, platform, 0.5)[2] for platform in choices)
    chosen = "cpu" if cpu > _MARGIN * default else choices[0]
    why = (
        f" ({cpu:,.0f} steps/s on the cpu, {default:,.0f} on the {choices[0]}; platform overrides)"
    )
    return config.replace(platform=chosen), why


def _is_heavy(train: Train) -> bool:
    """Whether a step of all environments is plainly too much for a CPU."""
    if "pixels" in train.source.spec.traits:
        return True
    size = sum(math.prod(x.shape) for x in jax.tree.leaves(blank_learner(train.agent).params))
    return size * train.config.num_envs > _HEAVY
