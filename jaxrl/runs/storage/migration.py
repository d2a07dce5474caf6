"""From what an earlier format stored to what today's code expects. Nothing else knows of those.

Format 2 differs from format 1 in these ways:

- The record says what each leaf of an observation is read as, and DQN can normalize.
- A normalizer's deviation has no fixed floor.
- PPO keeps a factor on `kl_coef`, in place of the adapted weight.
- DQN notes whether it has begun to learn, and "no episode yet" is 0 in place of NaN.
- Parts of the state have the names in `_RENAMED`, and those in "best" start with "learner.".
- DQN's gradient steps become due when it learns, and not when it stores a rollout.
- A five-value environment's state does not hold the last observation.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.errors import ConfigError
from jaxrl.runners.state import TrainState
from jaxrl.runs.storage.arrays import Arrays

FORMAT = 2
_RENAMED = {
    r"^(params|\w+_stats)\.": r"learner.\1.",
    r"^hyper\.": "hparams.",
    r"^memory\.top_mass$": "per_env.max_priority",
    r"^memory\.mass\.": "per_env.priority.",
    r"^memory\b": "per_env",
    r"^learner\.credit$": "learner.pending_updates",
}


def check_format(stored: Any, path: Path) -> None:
    if stored not in range(1, FORMAT + 1):
        raise ConfigError(
            f"{path} has format {stored!r}, and this jaxrl reads up to {FORMAT}; upgrade it"
        )


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """The contents of run.json. Its "format" stays, to say where it came from."""
    if record["format"] == 1:
        config, given = record["config"], record["given"]
        if config["agent"] == "dqn":
            off = {"normalize_obs": False, "normalize_rewards": False}
            config |= off
            given |= dict.fromkeys(off, "auto")
            usual = {"v_min": -10, "v_max": 10, "n_step": 3, "huber_delta": 1}
            given |= {name: "auto" for name, x in usual.items() if given[name] == x}
        for settings in (config, config.get("loss_coefs", {})):
            for name, value in settings.items():
                if name != "network" and np.ndim(value) == 2 and value[-1][0] == 1:
                    value[-1][0] = 2  # ending at step 1 is now taken for a fraction
        spec = record["environment"]["spec"]
        spec["observation"] = _read_as_in_format_1(spec["observation"])
    return record


def _read_as_in_format_1(spec: dict[str, Any]) -> dict[str, Any]:
    shape, categories = spec["shape"], spec.pop("categories")
    sides = shape[1:] if spec["channels_first"] else shape[:2]
    image = (len(shape) == 3 or (len(shape) == 2 and spec["scale"] != 1)) and min(sides) >= 3
    return spec | {
        "kind": "pixels" if image else "symbols" if categories else "numbers",
        "image": image,
        "symbols": [categories] if categories else [],
        "leaves": [(path, _read_as_in_format_1(x)) for path, x in spec.get("leaves", ())],
    }


def upgrade_arrays(stored: Arrays, version: int, wanted: Collection[str]) -> Arrays:
    """A state's arrays by name, or only its learner's. `wanted` are today's names."""
    if version == 1:
        for old, new in _RENAMED.items():
            stored = {re.sub(old, new, name): x for name, x in stored.items()}
        if "learner.pending_updates" in stored and "actors.env.game_over" in stored:
            # On a host environment, it held the steps for the next rollout already.
            stored["learner.pending_updates"] = np.zeros_like(stored["learner.pending_updates"])
        for name, x in stored.items():
            if name.startswith("learner.") and name.endswith("_stats.var"):
                stored[name] = x + np.float32(1e-8)
            elif name.startswith("last_episodes."):
                stored[name] = np.nan_to_num(x)
        if (weight := stored.pop("learner.kl_coef", None)) is not None:
            given: Any = stored.get("hparams.kl_coef", weight)
            scale = np.divide(weight, given, out=np.ones_like(weight), where=given > 0)
            stored["learner.kl_scale"] = scale
        if "learner.warm_up" in stored:
            stored["learner.metrics.learning"] = np.float32(stored["learner.metrics.loss"] != 0)
        here, there = ({x for x in y if x.startswith("actors.env.state")} for y in (wanted, stored))
        if "actors.env.time" in stored and here != there:
            kept = {x: y for x, y in stored.items() if not x.startswith("actors.env.state.0")}
            stored = {re.sub(r"^(actors\.env\.state)\.1", r"\1", x): y for x, y in kept.items()}
    return stored


def as_stored(like: TrainState, version: int, names: Collection[str]) -> TrainState:
    """`like`, with the defaults of the time at which the checkpoint was saved."""
    if version == 1:
        parts = {"obs_stats", "reward_stats"} & {*getattr(like.learner, "_fields", ())}
        absent = [part for part in parts if f"learner.{part}.mean" not in names]
        like = like.replace(learner=like.learner._replace(**dict.fromkeys(absent)))
        if "hyper.huber_delta" in names and like.hparams.get("huber_delta", 1) is None:
            like = like.replace(hparams=like.hparams | {"huber_delta": like.hparams["gamma"] ** 0})
    return like


def with_stored_rate(like: TrainState, version: int, names: Collection[str]) -> TrainState:
    """`like` with DQN's earlier, constant default for `lr`, if it has today's falling one."""
    lr: Any = like.hparams.get("lr")
    if version > 1 or "learner.warm_up" not in names or np.shape(lr)[-2:] != (3, 2):
        return like
    rates = lr[..., 1]
    usual = (rates == np.broadcast_to(np.float32([1e-3, 1e-3, 1e-4]), rates.shape)).all()
    return like.replace(hparams=like.hparams | {"lr": rates[..., 0]}) if usual else like
