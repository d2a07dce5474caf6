"""gymnasium's and gymnax's spaces, in our terms."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jaxrl.errors import ConfigError, unknown
from jaxrl.spaces import Action, Box, Discrete, EnvSpec, Leaf, MultiDiscrete, Observation

MAX_OPTIONS = 100_000  # of all choices of a MultiDiscrete action, padded to the longest


def is_a(space: Any, *names: str) -> bool:
    # The libraries have classes of their own, with the same names and attributes.
    return any(base.__name__ in names for base in type(space).__mro__)


def bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each element, in the space's shape."""
    if is_a(space, "Box"):
        low, high = space.low, space.high
    elif is_a(space, "MultiBinary"):
        low, high = 0, 1
    else:
        low = getattr(space, "start", 0)
        high = low + np.asarray(space.n if is_a(space, "Discrete") else space.nvec) - 1
    shape = tuple(int(size) for size in np.atleast_1d(space.shape))
    low, high = (np.broadcast_to(np.asarray(x, float), shape) for x in (low, high))
    return low, high


def action_space(space: Any) -> Action:
    if is_a(space, "Discrete"):
        return Discrete(int(space.n), int(getattr(space, "start", 0)))
    if not is_a(space, "Box", "MultiDiscrete", "MultiBinary"):
        raise ConfigError(
            f"{type(space).__name__} actions are not supported; wrap the environment to take "
            "Discrete, MultiDiscrete, MultiBinary or Box actions"
        )
    low, high = bounds(space)
    if is_a(space, "Box") and np.issubdtype(space.dtype, np.floating):
        return Box(low.shape, tuple(low.ravel().tolist()), tuple(high.ravel().tolist()))
    counts = high - low + 1
    if counts.size * counts.max() > MAX_OPTIONS:
        raise ConfigError(f"the integer actions of {space} have over {MAX_OPTIONS:,} options")
    return MultiDiscrete(low.shape, *(tuple(map(int, x.ravel())) for x in (counts, low)))


def branches(space: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The spaces at the ends of nested Dict and Tuple spaces, with the keys that lead to them."""
    if not is_a(space, "Dict", "Tuple"):
        yield path, space
        return
    parts = space.spaces
    for key in sorted(parts) if isinstance(parts, Mapping) else range(len(parts)):
        yield from branches(parts[key], (*path, key))


def integer_leaves(space: Any) -> list[Leaf]:
    """The arrays that are declared to hold integers or flags."""
    arrays = ((path, x) for path, x in branches(space) if not is_a(x, "Discrete"))
    return [
        Leaf(path, Observation(x.shape, x.dtype.name)) for path, x in arrays if x.dtype.kind != "f"
    ]


def observation_space(space: Any, example: Any = None) -> Observation:
    """How observations are stored. `example` has the true shape and type, where the declared ones
    cannot be trusted.
    """
    leaves = []
    for path, part in branches(space):
        leaf = Leaf(path, Observation((), "float32"))
        found = part if example is None else leaf.of(example)
        leaves.append(leaf._replace(spec=_array_space(part, found, leaf.name)))
    if not leaves:
        raise ConfigError("the observation space is empty")
    return Observation.of_leaves(tuple(leaves)) if leaves[0].path else leaves[0].spec


def find_mask(spec: EnvSpec, name: str | Literal[False] | None) -> str | None:
    """The leaf that masks actions: `name`, or else the one called "action_mask"."""
    leaves = {leaf.name: leaf.spec for leaf in spec.observation.leaves}
    if name is False or (name is None and "action_mask" not in leaves):
        return None
    name = name or "action_mask"
    if name not in leaves:
        raise unknown("observation entry for action_mask", name, leaves)
    if isinstance(spec.action, Box):
        raise ConfigError(f"observation {name!r} cannot mask continuous actions")
    counts = (spec.action.n,) if isinstance(spec.action, Discrete) else spec.action.counts
    size = math.prod(leaves[name].shape)
    switches = isinstance(spec.action, MultiDiscrete) and set(counts) == {2}
    if size != sum(counts) and not (switches and size == len(counts)):
        raise ConfigError(
            f"observation {name!r} should have one entry for each of the {sum(counts)} options "
            f"of the action, but has {size}; action_mask=False trains without a mask"
        )
    return name


def find_critic_only(spec: EnvSpec, names: Sequence[str]) -> tuple[str, ...]:
    """The leaves that `names` stand for. The name of a nested Dict stands for all that it holds."""
    leaves, found = spec.observation.leaves, set()
    named = [x.name for x in leaves if all(isinstance(key, str) for key in x.path)]
    for name in names:
        if not named:
            raise ConfigError("critic_only names entries of a Dict observation, and this is none")
        if not (inside := {x for x in named if f"{x}/".startswith(f"{name}/")}):
            raise unknown("observation entry in critic_only", name, named)
        found |= inside
    if spec.mask in found:
        raise ConfigError(f"critic_only cannot have {spec.mask!r}, since the policy needs its mask")
    if found and len(found) == len(leaves):
        raise ConfigError("critic_only leaves nothing for the policy to see")
    return tuple(sorted(found))


def _array_space(space: Any, example: Any, name: str) -> Observation:
    if is_a(space, "Discrete"):
        return Observation((), "int32")
    if not is_a(space, "Box", "MultiBinary", "MultiDiscrete") or not hasattr(example, "shape"):
        raise ConfigError(
            f"{type(space).__name__} observations{f' ({name!r})' if name else ''} are not "
            "supported; give arrays or integers, alone or in a Dict or Tuple space"
        )
    shape = tuple(int(size) for size in example.shape)
    small = example.dtype in (np.uint8, np.bool_)
    bytes_like = example.dtype == np.uint8 or len(shape) > 1
    scale = 1 / 255 if bytes_like and np.max(getattr(space, "high", 1)) == 255 else 1.0
    return Observation(shape, "uint8" if small else "float32", scale)
