"""`init_from`: a run that starts with another run's weights and normalizers."""

import contextlib
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxrl.config import Config
from jaxrl.errors import CheckpointError, ConfigError
from jaxrl.runners.agent.hparams import Overrides
from jaxrl.runners.population import placed_like
from jaxrl.runners.state import TrainState
from jaxrl.runners.train import Train
from jaxrl.runs.storage import arrays, checkpoint, directory, series
from jaxrl.spaces import EnvSpec

# Kinds of array in a learner, by their names. SAC has one level more, for its actor and critic.
_NETWORK = r"learner\.(params|target)(\.actor|\.critic)?"
_WEIGHTS = re.compile(r"learner\.(params|target|obs_stats)\b")
_HEADS = re.compile(rf"{_NETWORK}\.(policy|value|heads?|log_alpha)\b")
_LOSS = re.compile(rf"{_NETWORK}\.loss\b")
_REWARD_STATS = re.compile(r"learner\.(reward|return)_stats\b")


def with_init_from(train: Train) -> Train:
    """`train`, or if its config has `init_from`, one whose `init` gives those weights."""
    return train if train.config.init_from is None else _FineTuning(train)


class _FineTuning(Train):
    def __init__(self, train: Train) -> None:
        super().__init__(train.config, train.runner)
        self._weights = _read_weights(train)

    def init(
        self, key: jax.Array, overrides: Overrides = None, *, compile_step: bool = False
    ) -> TrainState:
        state = super().init(key, overrides, compile_step=compile_step)
        named = arrays.by_name(fresh := {"learner": state.learner})
        with self.placement.as_default():
            named |= {name: placed_like(named[name], x.copy()) for name, x in self._weights.items()}
        return state.replace(**arrays.into_tree(fresh, named))


def weights_fingerprint(config: Config) -> dict[str, str]:
    """Of the weights that `init_from` names. Nothing, if that run is gone."""
    for newest in series.checkpoints(_source(config))[:1] if config.init_from else ():
        with contextlib.suppress(CheckpointError):
            checksum = checkpoint.read_manifest(newest)["items"].get("learner")
            return {"the run in init_from": f"#{checksum}"}
    return {}


def _source(config: Config) -> Path:
    return Path(config.init_from).expanduser().resolve()


def _read_weights(train: Train) -> arrays.Arrays:
    """The arrays to start with, by name, checked against the learner that they go into."""
    config, path = train.config, _source(train.config)
    record = directory.read_record(path)
    if record is None or not series.checkpoints(path):
        raise ConfigError(f"init_from should be a run directory with a checkpoint; {path} is not")
    own = arrays.by_name({"learner": train.setup.shapes()[0]})
    stored = series.newest_intact(path, lambda x: checkpoint.read_learner(x, own), warnings.warn)
    for name in ("normalize_obs", "activation"):
        _check_alike(path, name, record["config"].get(name), vars(config).get(name))

    hidden, heads = _parts(stored)
    own_hidden, own_heads = _parts(own)
    if not own_hidden | own_heads:
        raise ConfigError(f"init_from needs a learner with `params`, and {config.agent}'s has none")
    arrays.check_outline(hidden, own_hidden, path)
    _check_reading(path, directory.stored_spec(record), train.spec)
    if config.new_heads:
        return hidden
    try:
        arrays.check_outline(heads, own_heads, path)
    except ConfigError as error:
        raise ConfigError(f"{error}; new_heads=True keeps only the hidden layers") from None
    # A run may gain or lose a loss of the user's, or a reward normalizer.
    optional = [x for x in stored.keys() & own if _LOSS.match(x) or _REWARD_STATS.match(x)]
    arrays.check_outline({x: stored[x] for x in optional}, {x: own[x] for x in optional}, path)
    return hidden | heads | {name: stored[name] for name in optional}


def _parts(named: arrays.Arrays) -> tuple[arrays.Arrays, arrays.Arrays]:
    """The hidden layers with the observation normalizer, and the heads."""
    names = [name for name in named if _WEIGHTS.match(name) and not _LOSS.match(name)]
    names.sort(key=lambda name: ".obs_stats." in name)  # last, so that a misfit names a layer
    weights = {name: named[name] for name in names}
    heads = {name: x for name, x in weights.items() if _HEADS.match(name)}
    return {name: x for name, x in weights.items() if name not in heads}, heads


def _check_reading(path: Path, there: EnvSpec, here: EnvSpec) -> None:
    def reading(spec: EnvSpec) -> Mapping[str, Any]:
        parts = "shape", "kind", "scale", "symbols", "channels_first"
        leaves = spec.observation.arrays
        return {f"the {x} of {leaf.label}": getattr(leaf.spec, x) for leaf in leaves for x in parts}

    old, new = reading(there), reading(here)
    _check_alike(path, "critic_only", list(there.critic_only), list(here.critic_only))
    for name in {**old, **new}:
        _check_alike(path, name, old.get(name, "missing"), new.get(name, "missing"))


def _check_alike(path: Path, what: str, there: Any, here: Any) -> None:
    """Weights of the right shapes still compute nonsense if these differ."""
    if there != here:
        raise ConfigError(f"{path} does not fit: {what} is {there} there and {here} here")
