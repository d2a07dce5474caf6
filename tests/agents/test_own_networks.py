"""A user's recurrent cell or whole network, in Flax Linen or NNX."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxrl
from jaxrl import ConfigError
from jaxrl.networks import make_core, make_torso
from jaxrl.networks.recurrent import apply_core, init_core
from tests.probes import KEY, Doors, Fork, assert_same, flat, settings, slow, tiny


class Summing(nn.RNNCellBase):
    """It starts at 10, adds up its inputs, and counts its steps in an integer."""

    @nn.nowrap
    def initialize_carry(self, key, shape):
        return {"sum": jnp.full(shape, 10.0), "steps": jnp.zeros(shape[0], jnp.int32)}

    def __call__(self, carry, x):
        new = {"sum": carry["sum"] + x, "steps": carry["steps"] + 1}
        return new, jnp.stack([new["sum"][:, 0], new["steps"]], -1)


def test_a_cell_goes_back_to_its_own_first_carry_when_an_episode_ends():
    train = tiny("a2c", network=[1], recurrent=Summing())
    core = make_core(train.config, train.spec, make_torso(train.config, train.spec))
    params, _ = init_core(core, KEY, jnp.zeros((1, 1)))
    x, ends = jnp.arange(1.0, 7)[:, None], jnp.array([0, 1, 0, 0, 0, 1], bool)
    outputs, carry = apply_core(core, params, x, jnp.zeros((2, core.carry_size)), ends)
    assert outputs.tolist() == [[11, 1], [13, 2], [13, 1], [14, 1], [19, 2], [25, 3]]
    assert carry.tolist() == [[1, 3], [0, 0]]


class Torso(nnx.Module):
    def __init__(self, rngs):
        self.layer = nnx.Linear(4, 8, rngs=rngs)

    def __call__(self, x):
        return nnx.tanh(self.layer(x))


def nnx_cell(rngs):
    return nnx.LSTMCell(8, 4, rngs=rngs)


def test_an_nnx_module_starts_differently_for_each_seed_and_branch():
    train = tiny("a2c", network=Torso, recurrent=nnx_cell)
    one, two = (train.init(jax.random.key(seed)).params for seed in range(2))
    for part in ("torso", "core"):
        assert len({tuple(flat(x)) for x in (one[part], two[part], one[f"value_{part}"])}) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "own"),
    [("ppo", {"network": Torso, "recurrent": nnx_cell}), ("pqn", {"recurrent": nn.GRUCell(4)})],
)
def test_they_train_resume_load_and_export(tmp_path, agent, own):
    config = settings(agent, recurrent_size=128) | own
    first = jaxrl.run(config, tmp_path, callback=lambda _: True, quiet=True)
    result = jaxrl.run(config, tmp_path, quiet=True)
    assert_same(result.state, jaxrl.make_train(config)(KEY).state)
    assert (flat(first.state.params["core"]) != flat(result.state.params["core"])).mean() > 0.9
    policy = jaxrl.load_policy(tmp_path, **own)
    jaxrl.export_policy(policy, tmp_path / "policy")
    exported = jax.export.deserialize(bytearray((tmp_path / "policy").read_bytes()))
    given = np.ones((3, 4), np.float32), policy.initial_carry(3), np.zeros(3, bool)
    np.testing.assert_allclose(flat(exported.call(*given)), flat(policy.step(*given)), atol=1e-6)


@pytest.mark.slow
def test_a_flax_cell_solves_a_task_that_needs_memory(optimized):
    config = {"env": "MemoryChain-bsuite", "total_steps": 1e5, "rollout_length": 32}
    train = jaxrl.make_train(jaxrl.PPOConfig(**config, recurrent=nn.GRUCell(16)))
    assert jaxrl.evaluate(train.policy(train(KEY).state), 500).mean_return >= 0.95


class Whole(nn.Module):
    outputs: int
    value: bool = True

    @nn.compact
    def __call__(self, x):
        x = x["dial"] if isinstance(x, dict) else x
        scores = nn.Dense(self.outputs)(x)
        return (scores, nn.Dense(1)(x)) if self.value else scores


@pytest.mark.parametrize("agent", ["a2c", *slow("dqn", "pqn")])
def test_a_whole_network_learns_known_values(agent):
    config = {"env": Fork(True), "gamma": 0.5, "total_steps": 8192, "normalize_rewards": False}
    own = {"network": Whole(2, agent == "a2c"), "lr": [[0, 0.05], [8192, 0]], "own_heads": True}
    own |= {"dqn": {"target_period": 64, "n_step": 1}, "pqn": {"trace_lambda": 0}}.get(agent, {})
    train = tiny(agent, **config, **own)
    policy = train.policy(train(KEY).state)
    assert policy.act(np.eye(2)).tolist() == [1, 1] and list(policy.params) == ["network"]
    np.testing.assert_allclose(policy.value(np.eye(2)), [1.5, 1], atol=0.1)


class Mean(nnx.Module):
    def __init__(self, rngs):
        self.layer, self.log_std = nnx.Linear(3, 2, rngs=rngs), nnx.Param(jnp.full(1, -1.0))

    def __call__(self, x):
        return (self.layer(x)[:, :1], self.log_std[...]), self.layer(x)[:, 1]


def test_its_policy_is_masked_or_gaussian():
    def policy_of(**config):
        train = tiny("a2c", own_heads=True, **config)
        state = train.init(KEY)
        return train.agent.act(state.learner, {}, state.actors.obs, None, None)[2][0]

    doors = policy_of(env=Doors(), network=Whole(3))
    assert np.exp(doors.logits[:, 0]).tolist() == [0] * 4
    swing = policy_of(env="Pendulum-v1", network=Mean)
    assert swing.log_std.tolist() == [[-1]] * 4


@pytest.mark.parametrize(
    ("agent", "changes", "message"),
    [
        ("a2c", {"network": Torso(nnx.Rngs(0))}, "a function of `rngs` that makes this NNX"),
        ("a2c", {"recurrent": nn.Dense(2)}, "which Dense lacks"),
        ("a2c", {"recurrent": "rnn"}, "'lstm' or 'gru', an instance"),
        ("a2c", {"recurrent": Summing(), "recurrent_size": 4}, "no effect on your own cell"),
        ("a2c", {"own_heads": True}, "needs your own Flax module"),
        ("a2c", {"own_heads": True, "network": Torso}, r"Torso should return \(policy, value\)"),
        ("a2c", {"own_heads": True, "network": Whole(3)}, r"logits of shape \(1, 2\), got"),
        ("dqn", {"own_heads": True, "network": Whole(2)}, "action values .* got a tuple"),
        ("dqn", {"own_heads": True, "network": Whole(2), "dueling": True}, "dueling has no effect"),
        ("sac", {"own_heads": True, "network": Whole(2)}, "several networks"),
    ],
)
def test_mistakes_are_named(agent, changes, message):
    with pytest.raises(ConfigError, match=message):
        tiny(agent, **changes)
