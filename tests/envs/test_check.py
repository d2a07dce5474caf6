import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import environment

import jaxrl
from tests.probes import Doors, HostDoors


@pytest.mark.parametrize("env", [Doors(), HostDoors, "gymnasium:Pendulum-v1", "CartPole-v1"])
def test_sound_environments_pass(env):
    assert jaxrl.check_env(env, steps=30) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dial": np.zeros(3, np.float32)}, r"'dial' has shape \(3,\), but its space has \(2,\)"),
        ({"dial": np.float32([1, -4])}, "'dial' holds -4, outside its space's 0 to 2000"),
        ({"dial": np.float32([1, np.nan])}, "'dial' is NaN"),
        ({"picture": np.full((5, 5, 1), 0.5)}, "'picture' is float64, but its space is uint8"),
        ({"room": 3}, "'room' holds 3"),
        ({"action_mask": np.zeros(3, bool)}, "'action_mask' allows no action"),
        ({"extra": 1}, "'extra' is not in the observation space"),
    ],
)
def test_the_leaf_at_fault_is_named(change, message):
    with pytest.raises(jaxrl.ConfigError, match=message):
        jaxrl.check_env(lambda: HostDoors(lambda obs: obs | change))


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, lambda obs: obs | {"dial": jnp.zeros(3)}, r"'observation/dial' is float32\[2\] before"),
        (1, lambda state: environment.EnvState(state.time + 0.5), "'state/time' is int32"),
        (2, lambda reward: jnp.stack([reward, reward]), "the reward should be one finite number"),
    ],
)
def test_gymnax_faults_are_named(index, change, message):
    class Broken(Doors):
        def step_env(self, *given):
            result = list(super().step_env(*given))
            result[index] = change(result[index])
            return result

    with pytest.raises(jaxrl.ConfigError, match=message):
        jaxrl.check_env(Broken())


def test_gyms_four_values_are_named():
    class Old(HostDoors):
        def step(self, action):
            return super().step(action)[:4]

    with pytest.raises(jaxrl.ConfigError, match=r"step should return \(obs, reward, terminated"):
        jaxrl.check_env(Old)


@pytest.mark.parametrize(
    "name", ["Catch-bsuite", "MemoryChain-bsuite", "UmbrellaChain-bsuite", "GaussianBandit-misc"]
)
def test_gymnaxs_own_loose_spaces_pass_since_they_train(name):
    assert jaxrl.check_env(name, steps=30) is None


def test_a_gymnax_that_another_package_has_overwritten_is_named(monkeypatch):
    monkeypatch.delattr(environment.Environment, "is_truncated")
    with pytest.raises(jaxrl.ConfigError, match=r"stable-gymnax has overwritten .*pip install"):
        jaxrl.check_env("CartPole-v1")
