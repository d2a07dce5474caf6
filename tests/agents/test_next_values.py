"""Bootstrapping from final observations, in the CPU's form and in an accelerator's."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

import jaxrl
from jaxrl.agents import samples

OBS = np.arange(12, dtype=np.float32).reshape(4, 3)


def network(params, obs, carry=None, ends=None):
    """Its value is the observation, plus what it remembers: the sum of the earlier ones."""
    total = obs + (0 if carry is None else carry)
    return None, params * total, total


@pytest.mark.parametrize("form", ["cpu", "default"])
@pytest.mark.parametrize("recurrent", [False, True])
def test_only_a_truncated_step_takes_the_value_of_its_final_observation(
    form, recurrent, monkeypatch
):
    monkeypatch.setattr(samples.lax, "platform_dependent", lambda **forms: forms[form]())
    memory = {"carry": 1000 + OBS, "last_carry": np.zeros(3, np.float32)} if recurrent else {}
    final = 2 * (100 + OBS + recurrent * (1000 + 2 * OBS))

    @jax.jit
    def next_values(cut):
        blank = dict.fromkeys(jaxrl.Trajectory._fields)
        known = {"obs": OBS, "final_obs": 100 + OBS, "last_obs": 3 + OBS[-1], "valid": cut}
        t = jaxrl.Trajectory(**blank | known | memory | {"truncated": cut})
        return samples.next_values(network, 2.0, t, 2 * OBS)

    @given(arrays(bool, (2, 4, 3)))
    def holds(cuts):
        expected = np.where(cuts, final, 2 * (OBS + 3))
        np.testing.assert_array_equal(next_values(cuts[0]), expected[0])
        np.testing.assert_array_equal(jax.vmap(next_values)(cuts), expected)

    holds()
