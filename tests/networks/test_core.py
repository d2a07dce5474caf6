import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxrl.networks.recurrent import Core
from tests.probes import KEY


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_the_gradient_matches_finite_differences(kind):
    core, rng = Core(kind, 3), np.random.default_rng(0)
    x, carry = (rng.normal(size=s).astype("float32") for s in ((2, 5, 4), (2, core.carry_size)))
    ends = np.arange(10).reshape(2, 5) == 2
    apply = jax.jit(lambda *given: core.apply(*given, ends))
    check_grads(apply, (core.init(KEY, x, carry, ends), x, carry), 1, ["rev"], eps=1e-3)
