"""What an agent knows about an environment: its observations and its actions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.errors import ConfigError

MIN_PIXELS = 36  # the smallest image side that the Nature CNN takes


@dataclass(frozen=True)
class Discrete:
    """The integers `start` to `start + n - 1`. Agents count them from 0."""

    n: int
    start: int = 0

    def to_env(self, action: jax.Array) -> jax.Array:
        return action + self.start


@dataclass(frozen=True)
class MultiDiscrete:
    """Several choices at once; MultiBinary is those with two options. Agents emit a flat vector."""

    shape: tuple[int, ...]
    counts: tuple[int, ...]
    starts: tuple[int, ...]

    def to_env(self, action: jax.Array) -> jax.Array:
        return (action + jnp.array(self.starts, jnp.int32)).reshape(action.shape[:-1] + self.shape)

    def by_choice(self, flat: jax.Array, fill: Any) -> jax.Array:
        """(..., options of all choices) -> (..., choices, options), padded with `fill`."""
        counts, option = np.array(self.counts)[:, None], np.arange(max(self.counts))
        index = counts.cumsum(0) - counts + np.minimum(option, counts - 1)
        return jnp.where(option < counts, flat[..., index], fill)


@dataclass(frozen=True)
class Box:
    """Real-valued actions. Agents emit a flat vector, in which -1 and 1 stand for the bounds."""

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def to_env(self, action: jax.Array) -> jax.Array:
        low, high = jnp.array(self.low, jnp.float32), jnp.array(self.high, jnp.float32)
        bounded = high - low < 1e30  # float32's largest number often stands in for infinity
        start, end = jnp.where(bounded, low, -1), jnp.where(bounded, high, 1)
        action = (start + end) / 2 + (end - start) / 2 * action
        # A diverged policy must not hand NaN to an emulator.
        action = jnp.clip(jnp.nan_to_num(action), low, high)
        return action.reshape(action.shape[:-1] + self.shape)


# A plain `view` between types of different sizes cannot be exported for any batch size.
_SHIFTS = np.arange(0, 32, 8, dtype=np.uint32)


def _to_bytes(x: Any) -> Any:
    return x if x.dtype == "uint8" else (x[..., None].view("uint32") >> _SHIFTS).astype("uint8")


def _from_bytes(x: Any, dtype: str) -> Any:
    if dtype == "uint8":
        return x
    words = x.reshape(*x.shape[:-1], x.shape[-1] // 4, 4).astype("uint32") << _SHIFTS
    return words.sum(-1, dtype="uint32").view(dtype)


Action = Discrete | MultiDiscrete | Box


class Leaf(NamedTuple):
    """One array in a Dict or Tuple observation."""

    path: tuple[str | int, ...]
    spec: "Observation"

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path))

    def of(self, obs: Any) -> Any:
        try:
            for key in self.path:
                field = isinstance(key, str) and not isinstance(obs, Mapping)  # of a dataclass
                obs = getattr(obs, str(key)) if field else obs[key]
        except (AttributeError, LookupError, TypeError):
            raise ConfigError(f"the observation has no entry {self.name!r}") from None
        return obs


@dataclass(frozen=True)
class Observation:
    """One observation, in the type that it is stored in.

    A Dict or Tuple is stored as one row of bytes, so rollouts, replay and checkpoints see an array
    like any other. Environments `pack` it, and networks `unpack` it.
    """

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0  # what the network multiplies it by: 1/255 for pixels
    categories: Discrete | None = None  # set if it is an integer that the network sees one-hot
    channels_first: bool = False
    env_dtype: str | None = None  # what the environment gives, if `dtype` is a narrower type
    leaves: tuple[Leaf, ...] = ()

    @classmethod
    def of_leaves(cls, leaves: tuple[Leaf, ...]) -> "Observation":
        return cls((sum(leaf.spec.nbytes for leaf in leaves),), "uint8", leaves=leaves)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        if len(self.shape) not in (2, 3):
            raise ConfigError(
                f"a conv network needs image observations, but these have shape {self.shape}; "
                "use network='mlp'"
            )
        a, b, c = (*self.shape, 1)[:3]
        return (b, c, a) if self.channels_first else (a, b, c)

    @property
    def kind(self) -> str:
        """Of an array: "pixels", a small "grid", "tabular" or "vector"."""
        image = len(self.shape) == 3 or (len(self.shape) == 2 and self.scale != 1)
        if image and (side := min(self.image_shape[:2])) >= 3:
            return "pixels" if side >= MIN_PIXELS else "grid"
        return "vector" if self.categories is None else "tabular"

    def pack(self, obs: Any, xp: Any = jnp) -> Any:
        """One observation or a batch, from the environment's form. `xp` is NumPy or JAX's."""
        if not self.leaves:
            return xp.asarray(obs, self.dtype)
        rows: list[Any] = []
        for leaf in self.leaves:
            x = leaf.spec.pack(leaf.of(obs), xp)
            batch = rows[0].shape[:-1] if rows else x.shape[: x.ndim - len(leaf.spec.shape)]
            if x.shape != (*batch, *leaf.spec.shape):
                raise ConfigError(
                    f"observation {leaf.name!r} should have shape {(*batch, *leaf.spec.shape)}, "
                    f"got {x.shape}"
                )
            rows.append(_to_bytes(x).reshape(*batch, leaf.spec.nbytes))
        return xp.concatenate(rows, -1)

    def unpack(self, stored: jax.Array) -> Any:
        """The leaves by name, or the array itself."""
        if not self.leaves:
            return stored
        ends = np.cumsum([leaf.spec.nbytes for leaf in self.leaves])[:-1].tolist()
        return {
            leaf.name: _from_bytes(x, leaf.spec.dtype).reshape(*x.shape[:-1], *leaf.spec.shape)
            for leaf, x in zip(self.leaves, jnp.split(stored, ends, -1), strict=True)
        }


@dataclass(frozen=True)
class EnvSpec:
    observation: Observation
    action: Action
    atari: bool = False
    frame_stack: int = 1  # observations are this many frames, oldest first, along axis 0
    mask: str | None = None  # the leaf that marks the allowed actions

    @property
    def vectors(self) -> list[Leaf]:
        """The leaves that a normalizer tracks."""
        leaves = self.observation.leaves
        return [leaf for leaf in leaves if leaf.spec.kind == "vector" and leaf.name != self.mask]

    @property
    def traits(self) -> tuple[str, ...]:
        """What the default settings depend on, most specific first."""
        leaves = self.observation.leaves
        kinds = {leaf.spec.kind for leaf in leaves} or {self.observation.kind}
        images = bool(kinds & {"pixels", "grid"})
        found = {
            "atari": self.atari,
            "image_leaves": bool(leaves) and images,
            "vector_leaves": bool(self.vectors),
            "pixels": "pixels" in kinds,
            "grid": "grid" in kinds,
            "tabular": "tabular" in kinds or (bool(leaves) and not self.vectors),
            "continuous": isinstance(self.action, Box),
        }
        return tuple(trait for trait, present in found.items() if present)

    def allowed(self, stored: jax.Array) -> jax.Array | None:
        """For a batch of observations, which options of all choices may be taken."""
        if self.mask is None:
            return None
        mask = self.observation.unpack(stored)[self.mask].reshape(stored.shape[0], -1) != 0
        if isinstance(self.action, MultiDiscrete) and mask.shape[1] < sum(self.action.counts):
            # One entry for each switch: it says whether that may be on.
            return jnp.stack([jnp.ones_like(mask), mask], -1).reshape(stored.shape[0], -1)
        return mask
