"""Notice NaN and infinity inside a chunk, and say afterwards what came first."""

import jax
import jax.numpy as jnp

from jaxrl.errors import NonFiniteError
from jaxrl.types import Tree

CAUSES = ("an observation", "a reward", "the loss", "a parameter")
NONE = 2**31 - 1


def found_in(*trees: Tree) -> jax.Array:
    """For each tree, whether it holds a number that is not finite."""

    def bad(tree: Tree) -> jax.Array:
        floats = [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating)]
        # One reduction for all arrays compiles much sooner than one for each.
        finite = [jnp.isfinite(x).ravel() for x in floats]
        return ~jnp.concatenate(finite).all() if finite else jnp.array(False)

    return jnp.stack([bad(tree) for tree in trees])


def note(first: jax.Array, update: jax.Array | int, found: jax.Array) -> jax.Array:
    """`first` has, for each cause, the chunk's first update that showed it."""
    return jnp.minimum(first, jnp.where(found, update, NONE))


def check(first: list[int], start: int, rollout_size: int) -> None:
    if (update := min(first)) != NONE:
        begin = start + update * rollout_size
        raise NonFiniteError(
            f"{CAUSES[first.index(update)]} became NaN or infinite between steps {begin:,} and "
            f"{begin + rollout_size:,}"
        )
