"""Long rollouts on the host, where collecting and learning are two programs."""

import jax
import numpy as np
import pytest

from jaxrl import NonFiniteError
from jaxrl.runners.synchronous import host
from tests.probes import KEY, learned, tiny

LONG = {"env": "envpool:CartPole-v1", "rollout_length": 32, "total_steps": 640, "log_every": 384}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        pytest.param({"devices": 2, "recurrent": "gru"}, marks=pytest.mark.slow),
        pytest.param({"env": "gymnasium:CartPole-v1"}, marks=pytest.mark.slow),
    ],
)
def test_it_trains_as_one_program_does(monkeypatch, changes):
    split = tiny("a2c", **LONG | changes)(KEY)
    monkeypatch.setattr(host, "can_split", lambda setup: False)
    whole = tiny("a2c", **LONG | changes)(KEY)
    assert type(split.state.host.chunk) is not type(whole.state.host.chunk)
    np.testing.assert_allclose(*(learned(x.state.learner) for x in (split, whole)), atol=1e-5)
    assert split.metrics["step"].tolist() == [384, 640]
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6, strict=True),
        split.metrics,
        whole.metrics,
    )


def test_the_update_names_no_pool():
    runner = tiny("a2c", **LONG).runner
    one, other = ([x.as_text() for x in runner.lower(runner.abstract_state())] for _ in range(2))
    assert "_recv" in one[0] and "_recv" not in one[1] and one[1] == other[1]


def test_a_fault_names_its_update():
    with pytest.raises(NonFiniteError, match=r"the loss became .* between steps 128 and 256"):
        tiny("a2c", **LONG)(KEY, {"lr": 1e30})
