"""What an agent knows about an environment: its observations and its actions."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.errors import ConfigError

__all__ = ["Box", "Discrete", "EnvSpec", "MultiDiscrete", "Observation"]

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
        starts = np.array(self.starts, np.int32, ndmin=action.ndim)
        return (action + starts).reshape(action.shape[:-1] + self.shape)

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

    @property
    def is_bounded(self) -> bool:
        return bool(self._bounds()[2].all())

    @property
    def centre(self) -> np.ndarray:
        """Where the agent starts to explore: at 0, or else 1 inside a lone bound."""
        low, high, bounded = self._bounds()
        return np.where(bounded, 0, np.minimum(np.maximum(0, low + 1), high - 1))

    def to_env(self, action: jax.Array) -> jax.Array:
        low, high, bounded = (np.array(x, ndmin=action.ndim) for x in self._bounds())
        start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
        action = (start + end) / 2 + (end - start) / 2 * action
        # A diverged policy must not hand NaN to an emulator.
        action = jnp.clip(jnp.nan_to_num(action), low, high)
        return action.reshape(action.shape[:-1] + self.shape)

    def _bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outermost float32 numbers inside the space, and where both are real bounds."""
        exact = np.clip(
            [self.low, self.high], *[sign * np.finfo("float32").max for sign in (-1, 1)]
        )
        low, high = exact.astype(np.float32)
        low, high = (
            np.where(low < exact[0], np.nextafter(low, high), low),
            np.where(high > exact[1], np.nextafter(high, low), high),
        )
        return low, high, exact[1] - exact[0] < 1e30  # a huge number often stands for infinity


# A plain `view` between types of different sizes cannot be exported for any batch size.
_SHIFTS = np.arange(0, 32, 8, dtype=np.uint32)


def _to_bytes(x: Any) -> Any:
    if x.dtype == "uint8":
        return x
    return (x[..., None].view("uint32") >> _SHIFTS[(None,) * x.ndim]).astype("uint8")


def _from_bytes(x: Any, dtype: str) -> Any:
    if dtype == "uint8":
        return x
    words = x.reshape(*x.shape[:-1], x.shape[-1] // 4, 4).astype("uint32")
    return (words << _SHIFTS[(None,) * x.ndim]).sum(-1, dtype="uint32").view(dtype)


Action = Discrete | MultiDiscrete | Box


class Leaf(NamedTuple):
    """One array in a Dict or Tuple observation."""

    path: tuple[str | int, ...]
    spec: "Observation"

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path))

    @property
    def label(self) -> str:
        return f"observation {self.name!r}" if self.path else "the observation"

    def of(self, obs: Any) -> Any:
        try:
            for key in self.path:
                field = isinstance(key, str) and not isinstance(obs, Mapping)  # of a dataclass
                obs = getattr(obs, str(key)) if field else obs[key]
        except (AttributeError, LookupError, TypeError):
            raise ConfigError(f"the observation has no entry {self.name!r}") from None
        return obs

    def is_in(self, obs: Any) -> bool:
        try:
            self.of(obs)
        except ConfigError:
            return False
        return True


@dataclass(frozen=True)
class Observation:
    """One observation, in the type that it is stored in.

    A Dict or Tuple is stored as one row of bytes, so rollouts, replay and checkpoints see an array
    like any other. Environments `pack` it, and networks `unpack` it.
    """

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0  # what the network multiplies it by: 1/255 for pixels
    kind: str = "numbers"  # or "pixels" or "symbols", as `envs/reading.py` decides
    image: bool = False  # it has a height and a width to convolve over
    symbols: tuple[Discrete, ...] = ()  # the values of each channel, which become one-hot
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
    def arrays(self) -> tuple[Leaf, ...]:
        """The leaves, or the array itself as the only one."""
        return self.leaves or (Leaf((), self),)

    @property
    def unread(self) -> "Observation":
        """What the environment gives, whatever the network makes of it."""
        leaves = tuple(leaf._replace(spec=leaf.spec.unread) for leaf in self.leaves)
        return dataclasses.replace(
            self, kind="numbers", image=False, symbols=(), channels_first=False, leaves=leaves
        )

    @property
    def has_channels(self) -> bool:
        """A lone integer has no axis for them, and nor has an image of two axes."""
        return len(self.shape) > (2 if self.image else 0)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Height, width and channels. A fourth axis comes first, and holds stacked frames."""
        if len(self.shape) not in (2, 3, 4):
            raise ConfigError(
                f"a conv network needs image observations, but these have shape {self.shape}; "
                "use network='mlp'"
            )
        a, b, c = (*self.shape[-3:], 1)[:3]
        return (b, c, a) if self.channels_first else (a, b, c)

    @property
    def layout(self) -> str:
        """Of an array: a large image is "pixels", a small one a "grid", and the rest "flat"."""
        if self.image:
            return "pixels" if min(self.image_shape[:2]) >= MIN_PIXELS else "grid"
        return "flat"

    @property
    def one_hot_size(self) -> int:
        """How many inputs of the network its symbols become."""
        cells = math.prod(self.shape) // max(1, len(self.symbols))
        return cells * sum(symbol.n for symbol in self.symbols)

    def channels_last(self, obs: Any, xp: Any = jnp) -> Any:
        return xp.moveaxis(obs, -3, -1) if self.channels_first else obs

    def pack(self, obs: Any, xp: Any = jnp, optional: Collection[str] = ()) -> Any:
        """One observation or a batch, from the environment's form. `xp` is NumPy or JAX's.

        The leaves named in `optional` become zeros if `obs` lacks them.
        """
        if not self.leaves:
            return xp.asarray(obs, self.dtype)
        rows: dict[str, Any] = {}
        absent = [leaf for leaf in self.leaves if leaf.name in optional and not leaf.is_in(obs)]
        for leaf in (x for x in self.leaves if x not in absent):
            x = leaf.spec.pack(leaf.of(obs), xp)
            if not rows:
                batch = x.shape[: x.ndim - len(leaf.spec.shape)]
            if x.shape != (*batch, *leaf.spec.shape):
                raise ConfigError(
                    f"observation {leaf.name!r} should have shape {(*batch, *leaf.spec.shape)}, "
                    f"got {x.shape}"
                )
            rows[leaf.name] = _to_bytes(x).reshape(*batch, leaf.spec.nbytes)
        for leaf in absent:
            rows[leaf.name] = xp.zeros((*batch, leaf.spec.nbytes), "uint8")
        return xp.concatenate([rows[leaf.name] for leaf in self.leaves], -1)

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
    """What an agent knows about its environment: how an observation is stored, and the actions."""

    observation: Observation
    action: Action
    atari: bool = False
    frame_stack: int = 1  # observations are this many frames, oldest first, along axis 0
    mask: str | None = None  # the leaf that marks the allowed actions
    critic_only: tuple[str, ...] = ()  # the leaves that a policy does not see

    def seen_by(self, critic: bool) -> Observation:
        """The observation with the leaves that a critic gets, or those that a policy gets."""
        leaves = tuple(
            x for x in self.observation.leaves if critic or x.name not in self.critic_only
        )
        return Observation.of_leaves(leaves) if leaves else self.observation

    @property
    def numbers(self) -> list[Leaf]:
        """The leaves whose units are unknown."""
        leaves = self.observation.arrays
        return [leaf for leaf in leaves if leaf.spec.kind == "numbers" and leaf.name != self.mask]

    @property
    def traits(self) -> tuple[str, ...]:
        """What the default settings depend on, most specific first."""
        leaves = self.observation.leaves
        layouts = {leaf.spec.layout for leaf in self.observation.arrays}
        found = {
            "atari": self.atari,
            "critic_only": bool(self.critic_only),
            "image_leaves": bool(leaves and layouts & {"pixels", "grid"}),
            "number_grid": any(
                leaf.spec.layout == "grid" for leaf in self.numbers if not leaf.path
            ),
            "numbers": bool(self.numbers),
            "pixels": "pixels" in layouts,
            "grid": "grid" in layouts,
            "continuous": isinstance(self.action, Box),
        }
        return tuple(trait for trait, present in found.items() if present)

    def blank_obs(self, count: int = 1) -> jax.Array:
        """A batch of stored observations that are all zeros, to initialize networks with."""
        return jnp.zeros((count, *self.observation.shape), self.observation.dtype)

    def blank_action(self, count: int = 1) -> np.ndarray:
        """A batch of zeros, in the shape and type of the actions that an agent emits."""
        shape = () if isinstance(self.action, Discrete) else (math.prod(self.action.shape),)
        return np.zeros((count, *shape), np.float32 if isinstance(self.action, Box) else np.int32)

    def allowed(self, stored: jax.Array) -> jax.Array | None:
        """For a batch of observations, which options of all choices may be taken."""
        if self.mask is None:
            return None
        mask = self.observation.unpack(stored)[self.mask].reshape(stored.shape[0], -1) != 0
        if isinstance(self.action, MultiDiscrete) and mask.shape[1] < sum(self.action.counts):
            # One entry for each switch: it says whether that may be on.
            return jnp.stack([jnp.ones_like(mask), mask], -1).reshape(stored.shape[0], -1)
        return mask
