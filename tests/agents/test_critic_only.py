"""Entries of the observation that only the critic sees."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import environment, spaces

import jaxrl
from jaxrl import ConfigError
from tests.probes import KEY, Doors, slow, tiny


class Secret(environment.Environment):
    """One step, which pays the secret whatever the action is."""

    def __init__(self, continuous=False):
        self.continuous = continuous

    def reset_env(self, key, params):
        secret = jax.random.rademacher(key, (1,), jnp.float32)
        return {"seen": jnp.ones(1), "hidden": {"pay": secret}}, environment.EnvState(secret[0])

    def step_env(self, key, state, action, params):
        return self.reset_env(key, params)[0], state, state.time, True, {}

    def action_space(self, params):
        return spaces.Box(-1, 1, (1,)) if self.continuous else spaces.Discrete(3)

    def observation_space(self, params):
        one = spaces.Box(-1, 1, (1,))
        return spaces.Dict({"seen": one, "hidden": spaces.Dict({"pay": one})})


SEEN = {"seen": np.ones((2, 1), np.float32)}
WHOLE = SEEN | {"hidden": {"pay": np.float32([[-1], [1]])}}


@pytest.mark.parametrize("agent", ["a2c", *slow("sac", "dqn", "pqn", "impala")])
def test_a_critic_learns_from_it_and_a_policy_neither_reads_nor_asks_for_it(agent, tmp_path):
    more = {"target_entropy": None, "temperature": 1e-3} if agent == "sac" else {}
    config = {"env": Secret(agent == "sac"), "network": [8], "lr": 1e-2, "total_steps": 4096}
    train = tiny(agent, **config, **more, critic_only="hidden", normalize_rewards=False)
    policy = train.policy(train(KEY).state)
    low, high = policy.value(WHOLE)
    if agent in ("dqn", "pqn"):  # their one network acts
        assert low == high
    else:
        assert (low, high) == pytest.approx((-1, 1), abs=0.25)

    learner, packed = policy.learner, train.spec.observation.pack(WHOLE)
    outputs = jax.tree.leaves(train.agent.act(learner, policy.hparams, packed, None, None))
    assert all(np.array_equal(x[0], x[1]) for x in outputs)
    jaxrl.export_policy(policy, tmp_path / "policy")
    exported = jax.export.deserialize(bytearray((tmp_path / "policy").read_bytes()))
    np.testing.assert_allclose(exported.call(SEEN), policy.act(SEEN), rtol=1e-5)
    with pytest.raises(ConfigError, match="no entry 'hidden/pay'"):
        policy.value(SEEN)


def test_images_get_networks_apart_and_memory_stays_apart_too():
    train = tiny("a2c", env=Doors(), critic_only=["picture"], recurrent="gru", recurrent_size=2)
    params = train.setup.shapes()[0].params
    assert not train.config.shared_network
    assert "Conv" in str(params["value_torso"]) and "Conv" not in str(params["torso"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"critic_only": "dail"}, "the nearest is 'dial'"),
        ({"critic_only": "action_mask"}, "the policy needs its mask"),
        ({"critic_only": "dial", "shared_network": True}, "rules out shared_network"),
        ({"critic_only": "dial", "env": "CartPole-v1"}, "entries of a Dict"),
        ({"critic_only": "seen,hidden", "env": Secret()}, "nothing for the policy"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny("a2c", **{"env": Doors()} | changes)
