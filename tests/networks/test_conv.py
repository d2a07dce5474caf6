import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxrl.networks.conv import Conv2d, max_pool
from jaxrl.networks.dense import Dense


def conv2d(x, weight, bias, stride, pads):
    """torch.nn.Conv2d by its definition: x is NCHW and weight is OIHW."""
    x = np.pad(x, ((0, 0), (0, 0), *pads))
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[2:], (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1]]
    return np.einsum("nihwyx,oiyx->nohw", windows, weight) + bias[:, None, None]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=10)
@given(pairs(8, 13), pairs(1, 4), pairs(1, 3), pairs(0, 2) | st.just("same"))
@example((84, 84), (8, 8), (4, 4), (0, 0))
@example((21, 18), (4, 6), (2, 3), "same")
@example((10, 9), (3, 2), (1, 1), (1, 0))
@example((11, 12), (11, 11), (1, 2), (0, 0))
def test_matches_torch_in_every_form(size, kernel, stride, padding):
    rng = np.random.default_rng(0)
    x, weight, bias = (
        np.float32(rng.normal(size=shape)) for shape in [(2, 3, *size), (5, 3, *kernel), 5]
    )
    if padding == "same":
        totals = [max(k - (n % s or s), 0) for n, k, s in zip(size, kernel, stride, strict=True)]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        pads = [(pad, pad) for pad in padding]
    expected = conv2d(x, weight, bias, stride, pads).transpose(0, 2, 3, 1)

    params = {"params": {"kernel": weight.transpose(2, 3, 1, 0), "bias": bias}}
    grads = []
    for platform, first in [("gpu", False), ("gpu", True), ("cpu", True)]:
        conv = Conv2d(5, kernel, stride, padding, platform, first)

        def both(params, x, conv=conv):
            y, pull = jax.vjp(conv.apply, params, x)
            return y, pull(expected / expected.size)

        y, grad = jax.jit(both)(params, x.transpose(0, 2, 3, 1))
        np.testing.assert_allclose(y, expected, atol=2e-4)
        grads.append(np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(grad)]))
    np.testing.assert_allclose(grads[1:], [grads[0]] * 2, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("platform", "fast"), [("cpu", True), ("gpu", False)])
def test_cpu_gradients_keep_the_layout_that_is_fast_inside_loops(platform, fast):
    conv, x = Conv2d(8, 4, 2, platform=platform), jnp.ones((2, 12, 12, 3))
    grad = jax.jit(jax.grad(lambda p, x: (conv.apply(p, x) ** 2).sum(), (0, 1)))
    text = grad.lower(conv.init(jax.random.key(0), x), x).as_text()
    assert text.count("stablehlo.convolution") == 3
    assert (text.count("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]") == 3) == fast


def test_pooling_is_the_same_on_every_platform():
    x = jax.random.normal(jax.random.key(0), (2, 7, 10, 3))

    def both(platform):
        pooled, pull = jax.vjp(lambda x: max_pool(x, platform), x)
        return pooled, pull(pooled)

    jax.tree.map(
        np.testing.assert_allclose, *(jax.jit(both, static_argnums=0)(x) for x in ("cpu", "gpu"))
    )


@pytest.mark.parametrize(
    "layer",
    [Conv2d(2, 1, platform="gpu"), Dense(2, jnp.bfloat16)],
    ids=["conv", "dense"],
)
def test_a_bias_gradient_is_summed_in_float32(layer):
    x = jnp.ones((143, 3, 7, 1), jnp.bfloat16)
    params = layer.init(jax.random.key(0), x)
    grads = jax.grad(lambda params: layer.apply(params, x).astype(jnp.float32).sum())(params)
    assert layer.apply(params, x).dtype == jnp.bfloat16
    assert grads["params"]["bias"].tolist() == [3003, 3003]  # bfloat16's nearest is 3008


@pytest.mark.parametrize("batch", [3, 8, 11])
def test_the_kernels_gradient_is_the_same_in_pieces(monkeypatch, batch):
    monkeypatch.setattr("jaxrl.networks.conv._PIECE_SIZE", 2000)  # six samples
    x = np.random.default_rng(0).normal(size=(batch, 12, 12, 2)).astype(np.float32)
    params = {"params": {"kernel": x[0, :4, :4, :, None], "bias": np.ones(1, np.float32)}}

    def gradient(platform):
        conv = Conv2d(1, 4, 2, platform=platform)
        return jax.jit(jax.grad(lambda p: (conv.apply(p, x) ** 2).sum()))(params)["params"][
            "kernel"
        ]

    np.testing.assert_allclose(gradient("cpu"), gradient("gpu"), rtol=1e-4, atol=1e-2)
