"""Environments whose step never resets, so that only those that have ended pay for a reset."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from jaxrl.loops import Loops
from jaxrl.types import Tree

_RESET_SHARE = 16  # one in this many environments is reset at a time


class Advanced(NamedTuple):
    """Where a step led."""

    obs: Tree
    state: Tree
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    info: Mapping[str, Any]


class Timed(NamedTuple):
    """The state of an environment that does not count its steps."""

    state: Tree
    time: jax.Array


class NoParams(struct.PyTreeNode):
    """Of an environment that has none."""


class Resettable(ABC):
    """One environment, with gymnax's methods. A batch is stepped with `advance` and `reset_ended`.

    Attributes:
        default_params: A dataclass, which `env_params` and `randomize` can vary.
        critic_only: The entries of its observation that it means for a critic alone.
    """

    default_params: Any
    critic_only: tuple[str, ...] = ()

    @abstractmethod
    def reset(self, key: jax.Array, params: Any) -> tuple[Tree, Tree]:
        """The first observation and the state."""

    @abstractmethod
    def advance(self, key: jax.Array, state: Tree, action: jax.Array, params: Any) -> Advanced: ...

    @abstractmethod
    def observation_space(self, params: Any) -> Any: ...

    @abstractmethod
    def action_space(self, params: Any) -> Any: ...

    def time_limit(self, params: Any) -> int | None:
        """In steps, unless `params` have it under one of gymnax's names."""
        return None

    def check_fixed(self, params: Any) -> None:
        """Raise if `params` make no task as they are, without `randomize`."""
        return None

    def step(self, key: jax.Array, state: Tree, action: jax.Array, params: Any) -> Tree:
        """gymnax's six values, for playing a single environment."""
        key, reset_key = jax.random.split(key)
        final, new, reward, terminated, truncated, info = self.advance(key, state, action, params)
        obs, new = where(terminated | truncated, self.reset(reset_key, params), (final, new))
        return obs, new, reward, terminated, truncated, {**info, "final_observation": final}


def typed_like(like: Tree, tree: Tree) -> Tree:
    """`tree` in the types of `like`, none of them weak. A step may leave Python numbers in it."""

    def typed(old: jax.Array, x: Any) -> jax.Array:
        return x if jnp.issubdtype(old.dtype, jax.dtypes.prng_key) else jnp.asarray(x, old.dtype)

    return jax.tree.map(typed, like, tree)


def where(flag: Any, chosen: Tree, other: Tree) -> Tree:
    """One of two trees, in the types of the second."""
    flag = jnp.reshape(flag, ())
    return jax.tree.map(
        lambda a, b: jnp.where(flag, a, b).astype(jnp.result_type(b)), chosen, other
    )


def reset_ended(reset: Callable[[Tree], Tree], given: Tree, ended: jax.Array, rows: Tree) -> Tree:
    """`rows`, with what `reset` makes of the rows of `given` where an episode has `ended`.

    In a large batch some episode ends at nearly every step. A `where` or a `cond` would then make a
    new world for every environment, so this gathers the ended ones, a few at a time.
    """
    count = len(ended)
    size = -(-count // _RESET_SHARE)

    def some(_: jax.Array, carry: Tree) -> Tree:
        rows, waiting = carry
        needed, chosen = lax.top_k(waiting, size)
        fresh = reset(jax.tree.map(lambda x: x[chosen], given))
        places = jnp.where(needed > 0, chosen, count + jnp.arange(size))

        def put(old: jax.Array, new: jax.Array) -> jax.Array:
            return old.at[places].set(new.astype(old.dtype), mode="drop", unique_indices=True)

        return jax.tree.map(put, rows, fresh), waiting.at[chosen].set(0)

    turns, start = -(-ended.sum(dtype=jnp.int32) // size), (rows, ended.astype(jnp.float32))
    return Loops(accelerated=False).in_blocks(1, -(-count // size), turns, some, start)[0]
