"""Loops whose length is known only at run time, in the form that each kind of device runs well.

A CPU decides for free whether to go on. A GPU sends the answer to the host and stands still
meanwhile, so there the turns go into loops of a fixed length. Both forms give the same result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

Carry = TypeVar("Carry")
Body = Callable[[jax.Array, Carry], Carry]
"""(turn, carry) -> carry, as for `lax.fori_loop`."""


@dataclass(frozen=True)
class Loops:
    accelerated: bool

    def in_blocks(self, block: int, count: jax.Array, body: Body[Carry], carry: Carry) -> Carry:
        """`count` turns. An accelerator takes them `block` at a time, and the rest one by one."""
        count = _same_for_all_runs(count)
        if not self.accelerated or block <= 1:
            return lax.fori_loop(0, count, body, carry)

        def whole(number: jax.Array, carry: Carry) -> Carry:
            return lax.fori_loop(0, block, lambda turn, x: body(number * block + turn, x), carry)

        # The names tell the two loops apart in a profile or a compiled program.
        with jax.named_scope("blocks"):
            carry = lax.fori_loop(0, count // block, whole, carry)
        with jax.named_scope("remainder"):
            return lax.fori_loop(count - count % block, count, body, carry)

    def masked(self, most: int, count: jax.Array, body: Body[Carry], carry: Carry) -> Carry:
        """`count` turns. An accelerator takes all `most`, and keeps nothing of the surplus."""
        if not self.accelerated:
            # Unlike `cond`, a loop copies nothing when it takes no turn.
            return lax.fori_loop(0, _same_for_all_runs(count), body, carry)

        def step(turn: jax.Array, old: Carry) -> Carry:
            return jax.tree.map(lambda a, b: jnp.where(turn < count, a, b), body(turn, old), old)

        return lax.fori_loop(0, most, step, carry)


@jax.custom_batching.custom_vmap
def _same_for_all_runs(x: jax.Array) -> jax.Array:
    """One trip count for all runs of a `vmap`. With one each, every turn would copy the state."""
    return x


@_same_for_all_runs.def_vmap
def _(size: int, batched: Any, x: jax.Array) -> tuple[jax.Array, bool]:
    return _same_for_all_runs(x.max()), False
