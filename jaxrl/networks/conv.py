"""A convolution with the semantics of torch.nn.Conv2d, in the form that each back end runs well."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jaxrl.config.types import ConvLayer, conv_layer
from jaxrl.errors import ConfigError
from jaxrl.loops import default_platform
from jaxrl.networks.dense import add_bias, hidden_init

Pair = tuple[int, int]

# Up to these sizes, as on MinAtar, a CPU is faster with one product of copied windows.
_PATCH_WIDTH, _PATCH_SIZE = 16, 64
_PIECE_SIZE = 2**20  # the most numbers that a CPU takes in one piece of a kernel's gradient

_convolve = functools.partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def padding(layer: ConvLayer, size: Pair) -> tuple[Pair, ...]:
    """Zeros before and after the height and the width."""
    if isinstance(layer.padding, str):
        return tuple(lax.padtype_to_pads(size, layer.kernel, layer.stride, "SAME"))
    return tuple((pad, pad) for pad in layer.padding)


def output_size(layer: ConvLayer, size: Pair) -> Pair:
    """Height and width after the layer; below 1 if the kernel does not fit."""
    axes = zip(size, padding(layer, size), layer.kernel, layer.stride, strict=True)
    height, width = ((n + sum(pad) - kernel) // stride + 1 for n, pad, kernel, stride in axes)
    return height, width


def space_to_depth(x: jax.Array, block: Pair) -> jax.Array:
    """(..., H, W, C) -> (..., H / h, W / w, h * w * C)."""
    *batch, height, width, channels = x.shape
    h, w = block
    x = x.reshape(*batch, height // h, h, width // w, w, channels)
    return jnp.swapaxes(x, -4, -3).reshape(*batch, height // h, width // w, -1)


def depth_to_space(x: jax.Array, block: Pair) -> jax.Array:
    batch, height, width, _ = x.shape
    h, w = block
    x = x.reshape(batch, height, width, h, w, -1)
    return jnp.swapaxes(x, 2, 3).reshape(batch, height * h, width * w, -1)


def _foldable(kernel: jax.Array, stride: Pair) -> bool:
    return kernel.shape[0] % stride[0] == kernel.shape[1] % stride[1] == 0


def _fold(kernel: jax.Array, stride: Pair) -> jax.Array:
    """The kernel that does the same at stride 1, on an image after `space_to_depth`."""
    return jnp.moveaxis(space_to_depth(jnp.moveaxis(kernel, 3, 0), stride), 0, 3)


def _input_grad(grad: jax.Array, kernel: jax.Array, stride: Pair) -> jax.Array:
    if stride != (1, 1) and _foldable(kernel, stride):  # dilation would mostly multiply zeros
        return depth_to_space(_input_grad(grad, _fold(kernel, stride), (1, 1)), stride)
    full = [(size - 1, size - 1) for size in kernel.shape[:2]]
    return _convolve(grad, kernel[::-1, ::-1].swapaxes(2, 3), (1, 1), full, lhs_dilation=stride)


def _kernel_grad(x: jax.Array, grad: jax.Array, kernel: jax.Array, stride: Pair) -> jax.Array:
    """Every weight goes through the whole batch, so the batch comes in pieces that stay cached."""

    def add(total: jax.Array, piece: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        images, window = piece[0].transpose(3, 1, 2, 0), piece[1].transpose(1, 2, 0, 3)
        return total + _convolve(images, window, (1, 1), "VALID", rhs_dilation=stride), None

    def in_pieces(y: jax.Array) -> jax.Array:
        """Samples of zeros fill the last piece."""
        y = jnp.pad(y, ((0, -len(y) % size), (0, 0), (0, 0), (0, 0)))
        return y.reshape(-1, size, *y.shape[1:])

    least = -(-(x.size + grad.size) // _PIECE_SIZE)
    count = min(range(least, 2 * least), key=lambda count: -len(x) % count)  # pads the least
    size = -(-len(x) // count)
    zeros = jnp.zeros_like(kernel.transpose(2, 0, 1, 3), jnp.float32)
    total, _ = lax.scan(add, zeros, (in_pieces(x), in_pieces(grad)))
    return total.transpose(1, 2, 0, 3).astype(kernel.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cpu_convolve(x: jax.Array, kernel: jax.Array, stride: Pair) -> jax.Array:
    """A convolution whose gradients are NHWC convolutions too.

    JAX's own gradients use other layouts. Inside a loop, XLA's CPU back end does not rewrite
    those, and falls back on code that is 20 times slower.
    """
    return _convolve(x, kernel, stride, "VALID")


def _forward(
    x: jax.Array, kernel: jax.Array, stride: Pair
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _cpu_convolve(x, kernel, stride), (x, kernel)


def _backward(
    stride: Pair, inputs: tuple[jax.Array, jax.Array], grad: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    return _input_grad(grad, kernel, stride), _kernel_grad(x, grad, kernel, stride)


_cpu_convolve.defvjp(_forward, _backward)


def _patches(x: jax.Array, size: Pair) -> jax.Array:
    """Each window at stride 1 as a row (im2col). Neighbours in a line are copied together."""
    lines, channels = x.reshape(*x.shape[:2], -1), x.shape[3]
    starts = range(x.shape[2] - size[1] + 1)
    x = jnp.stack([lines[..., i * channels : (i + size[1]) * channels] for i in starts], 2)
    height = x.shape[1] - size[0] + 1
    return jnp.concatenate([x[:, i : i + height] for i in range(size[0])], -1)


def max_pool(x: jax.Array, platform: str | None = None) -> jax.Array:
    """3x3 windows at stride 2, padded as "same"."""
    if (platform or default_platform()) != "cpu":
        return nn.max_pool(x, (3, 3), (2, 2), "SAME")
    # On a CPU, a window's gradient is a slow scatter. That of slices is not.
    pads = lax.padtype_to_pads(x.shape[1:3], (3, 3), (2, 2), "SAME")
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        a, b, c = (lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = jnp.where(a >= b, a, b)
        x = jnp.where(x >= c, x, c)
    return x


class Conv2d(nn.Module):
    """A convolution on (batch, height, width, channels), with the arguments of torch.nn.Conv2d.

    It computes in the type of its input. Its kernel is (height, width, in, out).

    Attributes:
        features: The number of output channels.
        kernel_size: A number or (height, width), like `stride` and `padding`.
        padding: Zeros on each side, or "same" as TensorFlow means it, or "valid" for none.
        platform: The kind of device to be fast on; JAX's default one if None. The weights and
            the result are the same for all.
        first: Its input is an observation, whose few channels are faster when rearranged.
    """

    features: int
    kernel_size: int | Pair
    stride: int | Pair = 1
    padding: int | Pair | str = 0
    platform: str | None = None
    first: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        layer = conv_layer(self.features, self.kernel_size, self.stride, self.padding)
        if x.ndim != 4 or not jnp.issubdtype(x.dtype, jnp.floating):
            raise ConfigError(
                f"Conv2d takes floats of shape (batch, height, width, channels), got {x.dtype}"
                f"{list(x.shape)}; jaxrl.networks.encode makes them from stored observations"
            )
        channels, size, stride, _ = layer
        kernel = self.param("kernel", hidden_init, (*size, x.shape[-1], channels), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        kernel = kernel.astype(x.dtype)

        image = (x.shape[1], x.shape[2])
        height, width = output_size(layer, image)
        if min(height, width) < 1:
            raise ConfigError(f"a kernel of size {size} does not fit an image of size {image}")
        x = jnp.pad(x, ((0, 0), *padding(layer, image), (0, 0)))
        x = x[:, : (height - 1) * stride[0] + size[0], : (width - 1) * stride[1] + size[1]]

        if height == width == 1:  # as a convolution, its gradient would mostly multiply padding
            return add_bias(jnp.tensordot(x, kernel, 3), bias)[:, None, None]
        if (self.platform or default_platform()) == "cpu":
            small = width <= _PATCH_WIDTH and kernel.size // channels <= _PATCH_SIZE
            if self.first and small and stride == (1, 1):
                rows = _patches(x, size).reshape(len(x) * height * width, -1)
                y = rows @ kernel.reshape(-1, channels)
                return add_bias(y.reshape(len(x), height, width, channels), bias)
            return add_bias(_cpu_convolve(x, kernel, stride), bias)
        if self.first and _foldable(kernel, stride):  # a few channels would starve the tensor cores
            x, kernel, stride = space_to_depth(x, stride), _fold(kernel, stride), (1, 1)
        return add_bias(_convolve(x, kernel, stride, "VALID"), bias)
