"""The core that the setting `recurrent` asks for, which may be a user's cell."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxrl.config.rollouts import RolloutConfig
from jaxrl.errors import ConfigError
from jaxrl.networks.encoding import encode
from jaxrl.networks.recurrent import Core
from jaxrl.networks.torsos import features_of, init_module
from jaxrl.spaces import EnvSpec
from jaxrl.types import Tree


def make_core(config: RolloutConfig, spec: EnvSpec, torso: nn.Module) -> Core | None:
    """What the setting `recurrent` asks for, to follow `torso`."""
    if config.recurrent is None:
        return None
    if isinstance(config.recurrent, str):
        return Core(config.recurrent, config.recurrent_size)

    def features() -> jax.Array:
        x = encode(spec, spec.blank_obs())
        return features_of(torso, init_module(torso, jax.random.key(0), x), x)

    width = jax.eval_shape(features).shape[1]
    first = jax.eval_shape(lambda: _first_carry(config.recurrent, width))
    return OwnCore("own", sum(x.size for x in jax.tree.leaves(first)), config.recurrent, width)


def _first_carry(cell: Any, width: int) -> Tree:
    """Of one environment. The two kinds of Flax module take their arguments in other orders."""
    given: Tree = jax.random.key(0), (1, width)
    if make := vars(cell).get("nnx_class"):
        from flax import nnx

        cell, given = make(rngs=nnx.Rngs(0)), ((1, width), nnx.Rngs(0))
    if not hasattr(cell, "initialize_carry"):
        raise ConfigError(
            f"recurrent needs a cell with `initialize_carry`, which {type(cell).__name__} lacks"
        )
    return cell.initialize_carry(*given)


class OwnCore(Core):
    """A Flax RNN cell, whose whole carry has `size` numbers.

    The flat carry is the cell's minus its first one, so that it too starts at zero.
    """

    cell: Any = None
    width: int = 0  # of its input

    @nn.compact
    def __call__(
        self, x: jax.Array, carry: jax.Array, ends: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        first, structure = jax.tree.flatten(_first_carry(self.cell, self.width))
        starts = [sum(leaf.size for leaf in first[:i]) for i in range(1, len(first))]

        def step(cell: Any, flat: jax.Array, now: Tree) -> tuple[jax.Array, jax.Array]:
            parts = zip(first, jnp.split(flat, starts, -1), strict=True)
            leaves = [a + b.reshape(-1, *a.shape[1:]).astype(a.dtype) for a, b in parts]
            new, output = cell(jax.tree.unflatten(structure, leaves), now[0])
            parts = zip(first, jax.tree.leaves(new), strict=True)
            rows = [(b - a).reshape(flat.shape[0], -1) for a, b in parts]
            flat = jnp.concatenate(rows, -1, dtype=jnp.float32)
            return jnp.where(now[1][:, None], 0, flat), output.astype(jnp.float32)

        options: Any = {"variable_broadcast": True, "split_rngs": {"params": False}}
        carry, outputs = nn.scan(step, in_axes=1, out_axes=1, **options)(
            self.cell, carry, (x, ends)
        )
        return outputs, carry
