"""LSTM and GRU cores. A core's memory, its *carry*, is one flat array that starts at zero."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.networks.torsos import init_module
from jaxrl.types import Params

Cell = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
"""(the inputs' part of the gates, the hidden state's part, carry) -> the next carry."""


class Core(nn.Module):
    """An LSTM or a GRU with `size` hidden units, run over whole sequences."""

    kind: str  # "lstm" or "gru"
    size: int

    @property
    def carry_size(self) -> int:
        return self.size * (2 if self.kind == "lstm" else 1)

    @nn.compact
    def __call__(
        self, x: jax.Array, carry: jax.Array, ends: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Outputs for (batch, time, features), and the last carry. It is wiped after `ends`."""
        width = self.size * (4 if self.kind == "lstm" else 3)
        # The inputs' part of the gates needs no loop, so it is one large product.
        inputs = nn.Dense(width)(x)
        kernel = self.param("kernel", nn.initializers.orthogonal(), (self.size, width), jnp.float32)
        cell = _lstm if self.kind == "lstm" else _gru
        outputs, carry = _unroll(cell, kernel, inputs.swapaxes(0, 1), carry, ends.T)
        return outputs.swapaxes(0, 1), carry


def init_core(core: Core, key: jax.Array, features: jax.Array) -> tuple[Params, jax.Array]:
    """The parameters for one row of features, and a row in the shape of the output."""
    carry = jnp.zeros((1, core.carry_size), jnp.float32)
    params = init_module(core, key, features[None], carry, jnp.zeros((1, 1), bool))
    output = jax.eval_shape(lambda: apply_core(core, params, features, carry, None)[0])
    return params, jnp.zeros(output.shape, jnp.float32)


def apply_core(
    core: Core, params: Params, features: jax.Array, carry: jax.Array, ends: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """The core on a flat batch, which holds one sequence for each row of `carry` after another."""
    shape = (carry.shape[0], features.shape[0] // carry.shape[0])
    ends = jnp.zeros(shape, bool) if ends is None else ends.reshape(shape)
    result: Any = core.apply(params, features.reshape(*shape, -1), carry, ends)
    return result[0].reshape(features.shape[0], -1), result[1]


@jax.custom_vjp
def _product(hidden: jax.Array, kernel: jax.Array, transposed: jax.Array) -> jax.Array:
    """Its gradient uses `transposed`, which a CPU would otherwise make anew at every step."""
    return hidden @ kernel


_product.defvjp(
    lambda hidden, kernel, transposed: (hidden @ kernel, transposed),
    lambda transposed, grad: (grad @ transposed, None, None),
)


def _scan(
    cell: Cell,
    kernel: jax.Array,
    ends: jax.Array,
    inputs: jax.Array,
    carry: jax.Array,
    nudges: jax.Array,
) -> Any:
    """(outputs, last carry), and what each step multiplied the kernel by."""
    size, transposed = len(kernel), kernel.T

    def step(carry: jax.Array, now: Any) -> tuple[jax.Array, Any]:
        new = cell(now[0], _product(carry[:, :size], kernel, transposed) + now[1], carry)
        return jnp.where(now[2][:, None], 0, new), (new[:, :size], carry[:, :size])

    carry, (outputs, hidden) = lax.scan(step, carry, (inputs, nudges, ends))
    return (outputs, carry), hidden


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _unroll(
    cell: Cell, kernel: jax.Array, inputs: jax.Array, carry: jax.Array, ends: jax.Array
) -> Any:
    """JAX would add to the kernel's gradient at every step. Here it is one product at the end."""
    return _scan(cell, kernel, ends, inputs, carry, jnp.zeros_like(inputs))[0]


def _forward(
    cell: Cell, kernel: jax.Array, inputs: jax.Array, carry: jax.Array, ends: jax.Array
) -> Any:
    scan = functools.partial(_scan, cell, kernel, ends)
    result, pull, hidden = jax.vjp(scan, inputs, carry, jnp.zeros_like(inputs), has_aux=True)
    return result, (pull, hidden)


def _backward(cell: Cell, kept: Any, grads: Any) -> Any:
    pull, hidden = kept
    inputs, carry, products = pull(grads)
    return jnp.einsum("tbh,tbg->hg", hidden, products), inputs, carry, None


_unroll.defvjp(_forward, _backward)


def _lstm(inputs: jax.Array, hidden: jax.Array, carry: jax.Array) -> jax.Array:
    write, keep, new, read = jnp.split(inputs + hidden, 4, -1)
    # The 1 makes a fresh network remember (Jozefowicz et al., 2015).
    cell = nn.sigmoid(keep + 1) * jnp.split(carry, 2, -1)[1] + nn.sigmoid(write) * jnp.tanh(new)
    return jnp.concatenate([nn.sigmoid(read) * jnp.tanh(cell), cell], -1)


def _gru(inputs: jax.Array, hidden: jax.Array, carry: jax.Array) -> jax.Array:
    (a, b, c), (x, y, z) = jnp.split(inputs, 3, -1), jnp.split(hidden, 3, -1)
    keep = nn.sigmoid(b + y)
    return keep * carry + (1 - keep) * jnp.tanh(c + nn.sigmoid(a + x) * z)
