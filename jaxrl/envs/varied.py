"""`env_params` and `randomize`: parameters that each episode of each environment draws anew."""

import dataclasses
import zlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.envs.resets import Advanced, Resettable
from jaxrl.errors import ConfigError, unknown
from jaxrl.types import HParams, Tree

Randomize = Callable[[jax.Array, Any, HParams], Any]
"""`(key, params, env_params) -> params` for one episode."""


class Episode(NamedTuple):
    state: Tree
    drawn: dict[str, jax.Array]  # the leaves of the parameters that differ from the fixed ones


class Varied:
    """Resets and advances `env` with parameters that last for one episode.

    Attributes:
        fields: The parameters that `names` set, each with the names of its two bounds.
    """

    def __init__(
        self, env: Resettable, params: Any, names: Collection[str], randomize: Randomize | None
    ) -> None:
        self._env, self._params, self._randomize = env, params, randomize
        self.fields = _bounds_by_field(params, names, strict=randomize is None)

    def reset(self, key: jax.Array, values: HParams) -> tuple[Tree, Episode]:
        key, fields_key, own_key = jax.random.split(key, 3)
        params = dataclasses.replace(self._params, **self._draw(fields_key, values))
        if self._randomize is not None:
            params = self._randomize(own_key, params, values)
        if len({jax.tree.structure(x) for x in (params, self._params)}) > 1:
            raise ConfigError(
                f"randomize and env_params should leave a {type(self._params).__name__} in which "
                "only numbers and arrays have changed; give its static fields in env_kwargs"
            )
        fixed = _by_path(self._params)
        drawn = {
            path: jnp.asarray(x) for path, x in _by_path(params).items() if x is not fixed[path]
        }
        obs, state = self._env.reset(key, params)
        return obs, Episode(state, drawn)

    def advance(self, key: jax.Array, episode: Episode, action: jax.Array) -> Advanced:
        leaves = (episode.drawn.get(path, x) for path, x in _by_path(self._params).items())
        params = jax.tree.unflatten(jax.tree.structure(self._params), leaves)
        result = self._env.advance(key, episode.state, action, params)
        return result._replace(state=episode._replace(state=result.state))

    def _draw(self, key: jax.Array, values: HParams) -> dict[str, jax.Array]:
        drawn = {}
        for field, names in self.fields.items():
            low, high = (values[name] for name in names)
            kind = _kind(self._params, field)
            own = jax.random.fold_in(key, zlib.crc32(field.encode()))
            if kind == "f":
                drawn[field] = low + jax.random.uniform(own, dtype=jnp.float32) * (high - low)
            else:
                low, high = jnp.sort(jnp.round(jnp.array([low, high])).astype(jnp.int32))
                whole = jax.random.randint(own, (), low, high + 1, jnp.int32)
                drawn[field] = whole != 0 if kind == "b" else whole
        return drawn


def _kind(params: Any, name: str) -> str:
    """NumPy's letter for a parameter's type. One declared as `mass: float = 1` is a float."""
    declared = next(field.type for field in dataclasses.fields(params) if field.name == name)
    return "f" if "float" in str(declared) else np.asarray(getattr(params, name)).dtype.kind


def _by_path(params: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): x for path, x in leaves}


def _bounds_by_field(
    params: Any, names: Collection[str], strict: bool
) -> dict[str, tuple[str, str]]:
    """Unless `strict`, a name that is no parameter's is left for `randomize` to read."""
    fields = [x.name for x in dataclasses.fields(params)]
    found: dict[str, tuple[str, str]] = {}
    for name in names:
        stem, _, end = name.rpartition("_")
        field = stem if name not in fields and end in ("low", "high") else name
        if field not in fields:
            if strict:
                raise unknown("parameter in env_params", field, fields)
            continue
        bounds = (name, name) if field == name else (f"{field}_low", f"{field}_high")
        if not set(bounds) <= set(names) or found.setdefault(field, bounds) != bounds:
            raise ConfigError(
                f"env_params should have either {field}, or both {field}_low and {field}_high"
            )
        value = getattr(params, field)
        if not isinstance(value, int | float | np.generic | np.ndarray | jax.Array) or np.ndim(
            value
        ):
            raise ConfigError(f"env_params sets numbers, and {field} is not one; use randomize")
    return found
