"""Changing a state between two steps. It may hold a population of runs, from `vmap` or `pmap`."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrl.config import Config
from jaxrl.errors import ConfigError
from jaxrl.runners.agent import hparams
from jaxrl.runners.devices.cluster import spread
from jaxrl.runners.state import TrainState
from jaxrl.types import HParams, Tree


def current_hparams(state: TrainState) -> HParams:
    at_step = hparams.at_step
    for _ in state.step.low.shape:
        at_step = jax.vmap(at_step)
    return jax.tree.map(jnp.copy, at_step(state.hparams, state.step))  # `step` donates the state's


def set_hparams(config: Config, state: TrainState, changes: Mapping[str, Any]) -> TrainState:
    members = state.step.low.shape
    own = {name: x for name, value in changes.items() if (x := _per_member(name, value, members))}
    # The changes are checked together, since one may be what gives another its effect.
    example = {**changes} | {name: examples[-1] for name, (_, examples) in own.items()}
    checked = hparams.initial(config, example)
    for name, (_, examples) in own.items():
        for value in examples[:-1]:
            hparams.initial(config, example | {name: value})
    shared = {name: checked[name] for name in changes.keys() - own}
    changed = jax.tree.map(lambda x: jnp.broadcast_to(x, members + x.shape), shared)
    changed |= {name: values for name, (values, _) in own.items()}
    return state.replace(hparams=state.hparams | placed_like(state.step.low, changed))


def _per_member(name: str, value: Any, members: tuple[int, ...]) -> tuple[Tree, list[Any]] | None:
    """Each member's value, and the ones to check. None if `value` is one for all of them."""
    traced = hparams.is_traced(value)
    values = jnp.asarray(value) if traced else np.asarray(value)
    if not members or values.ndim - len(members) not in (0, 2):
        return None
    if values.shape[: len(members)] != members:
        raise ConfigError(
            f"{name} should be one value, or one for each of the {math.prod(members)} members, "
            f"but has shape {values.shape}"
        )
    rows = values.reshape(-1, *values.shape[len(members) :])
    examples = [rows[0]] if traced else list(rows) if rows.ndim > 1 else [rows.min(), rows.max()]
    return values.astype("float32"), examples


def copy_learner(state: TrainState, source: ArrayLike, target: ArrayLike) -> TrainState:
    if state.step.low.ndim != 1:
        raise ConfigError("copy_learner needs a population, such as jax.vmap(train.init) gives")
    size = len(state.step.low)
    for index in (np.asarray(x) for x in (source, target) if not hparams.is_traced(x)):
        if index.dtype.kind not in "iu" or ((index < -size) | (index >= size)).any():
            raise ConfigError(f"the population's members are 0 to {size - 1}, but got {index}")
    parents = jnp.arange(size).at[jnp.asarray(target)].set(jnp.asarray(source, int))
    learner = jax.tree.map(lambda x: placed_like(x, x[parents]), state.learner)
    return state.replace(learner=learner)


def placed_like(like: jax.Array, tree: Tree) -> Tree:
    """On the devices of `like`, or `step` would compile again."""
    if hparams.is_traced((like, tree)):
        return tree
    if not like.committed:
        return jax.tree.map(jnp.asarray, tree)
    return jax.tree.map(lambda x: spread(x, like.sharding), tree)
