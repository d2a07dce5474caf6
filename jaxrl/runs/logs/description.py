"""The first lines that a run prints: what it is about to do."""

from jaxrl.config.asynchronous import AsyncConfig
from jaxrl.runners.train import Train
from jaxrl.spaces import Leaf


def describe(train: Train, why: str = "") -> list[str]:
    """The device and `why` it was chosen, the batch sizes and any rounding."""
    config, devices = train.config, train.placement.devices
    batch = f"{config.num_envs} envs x {config.rollout_length} steps = {config.rollout_size:,}"
    if isinstance(config, AsyncConfig) and config.num_actors:
        batch = (
            f"{config.num_actors} actors with {config.num_envs // config.num_actors} envs x "
            f"{config.rollout_length} steps; {config.rollout_size:,} steps per update"
        )
    total = train.num_updates * config.rollout_size
    steps = f"{total:,} in {train.num_updates:,} rollouts"
    if total != config.total_steps:
        steps += f" (rounded up from {config.total_steps:,})"
    period = train.updates_per_chunk * config.rollout_size
    steps += f"; logged every {period:,}"
    if config.log_every not in (None, period):
        steps += f" (rounded from {config.log_every:,})"
    for name in ("checkpoint_every", "eval_every"):
        if (getattr(config, name) or 0) % period:
            steps += f"; {name} waits for the next log point"
    leaves = train.source.spec.observation.arrays
    mask = f", masked by {train.source.spec.mask!r}" if train.source.spec.mask else ""
    gigabytes = sum(train.runner.per_env_bytes) / 1e9
    state = f"; {gigabytes:.2g} GB in memory" if gigabytes >= 1e-3 else ""
    return [
        f"{config.agent} on {train.source.name}{mask}, seed {config.seed}",
        f"observations: {'; '.join(_reading(train, leaf) for leaf in leaves)}",
        f"device: {len(devices)} x {devices[0].device_kind}, {config.precision}{why}",
        "; ".join([f"batch: {batch}", *config.describe()]) + state,
        f"steps: {steps}",
    ]


def _reading(train: Train, leaf: Leaf) -> str:
    """What a leaf was taken for, and what is done to it."""
    spec = train.source.spec
    if leaf.name == spec.mask:
        return f"{leaf.name} is the mask"
    steps = {
        f"one-hot as {leaf.spec.one_hot_size:,} inputs": leaf.spec.symbols,
        "divided by 255": leaf.spec.scale != 1 and not leaf.spec.symbols,
        "standardized": vars(train.config).get("normalize_obs")
        and (not leaf.path or leaf in spec.numbers),
        "for the critic only": leaf.name in spec.critic_only,
    }
    size = "x".join(map(str, leaf.spec.shape)) or "1"
    image = " in an image" if leaf.spec.image and leaf.spec.kind != "pixels" else ""
    kind = leaf.spec.kind.removesuffix("s" * (size == "1"))
    what = f"{leaf.name} is " * bool(leaf.path) + f"{size} {kind}{image}"
    return ", ".join([what, *(step for step, done in steps.items() if done)])
