import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import ConfigError
from jaxrl.agents.actor_critic import ActorCritic
from jaxrl.agents.samples import next_values
from jaxrl.axis import Axis
from jaxrl.networks.recurrent import Core
from tests.probes import KEY, Scripted, assert_same, rollout, settings, tiny


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_cells_follow_their_equations(kind):
    core, x = Core(kind, 2), np.float32(np.random.default_rng(0).normal(size=(1, 3, 4)))
    arguments = (x, jnp.zeros((1, core.carry_size)), jnp.zeros((1, 3), bool))
    params = core.init(KEY, *arguments)
    w, u = np.array(params["params"]["Dense_0"]["kernel"]), np.array(params["params"]["kernel"])
    h = c = np.zeros(2)
    for step in x[0]:
        a, b = (step @ w).reshape(-1, 2), (h @ u).reshape(-1, 2)
        if kind == "lstm":
            i, f, g, o = a + b
            c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        else:
            r, z = sigmoid(a[:2] + b[:2])
            h = z * h + (1 - z) * np.tanh(a[2] + r * b[2])
    np.testing.assert_allclose(core.apply(params, *arguments)[0][0, -1], h, atol=1e-5)


@pytest.mark.parametrize(
    ("agent", "env", "extra"),
    [
        ("a2c", "CartPole-v1", {"recurrent": "lstm"}),
        ("ppo", "envpool:CartPole-v1", {"recurrent": "gru", "pools": 2}),
        ("a3c", "CartPole-v1", {"recurrent": "lstm", "shared_network": True}),
    ],
)
def test_recomputed_log_probs_equal_the_stored_ones(agent, env, extra):
    train = tiny(agent, env=env, rollout_length=48, recurrent_size=8, **extra)
    state, trajectory, _ = rollout(train)
    assert trajectory.done[:-2].any()
    parts = ActorCritic(train.config, train.spec)
    samples = parts.samples(state.learner, state.hparams, trajectory, Axis())
    network = jax.jit(parts.network(state.learner))
    policy, value, *_ = network(state.params, samples.obs, samples.carry, samples.ends)
    np.testing.assert_allclose(policy.logits, samples.policy.logits, atol=1e-6)
    np.testing.assert_allclose(value, samples.value, atol=1e-5)

    # The memory is blank exactly at the first observations, which for envpool come a step later.
    blank = ~trajectory.carry[1:].any(-1)
    np.testing.assert_array_equal(
        blank, (~trajectory.valid if ":" in env else trajectory.done)[:-1]
    )


def test_a_truncation_bootstraps_with_the_episodes_memory():
    train = tiny("a2c", env=Scripted, env_kwargs={"truncates": True}, recurrent="gru")
    state, trajectory, _ = rollout(train)
    network = ActorCritic(train.config, train.spec).network(state.learner)
    found = next_values(network, state.params, trajectory, trajectory.extras[1])
    episode = jnp.arange(4.0)[:, None]
    values = network(state.params, episode, train.agent.initial_carry(1))[1]
    np.testing.assert_allclose(found[:, 0], np.tile(values[1:], 3)[:8], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ppo", "impala"])
def test_a_recurrent_run_resumes_loads_and_exports(tmp_path, agent):
    config = settings(agent, recurrent="lstm", recurrent_size=8, num_envs=8, minibatch_size=32)
    config = {k: x for k, x in config.items() if agent == "ppo" or k != "minibatch_size"}
    jaxrl.run(config | {"devices": 2}, tmp_path / "run", quiet=True)
    trained = jaxrl.run(config | {"total_steps": 256}, tmp_path / "run").policy
    policy = jaxrl.load_policy(tmp_path / "run")
    jaxrl.export_policy(policy, tmp_path / "policy.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "policy.jax").read_bytes()))

    obs, reset = np.ones((2, 4), np.float32), np.array([True, False])
    _, first = policy.step(obs, policy.initial_carry(2), reset)
    action, second = policy.step(obs, first, reset)
    assert np.allclose(second[0], first[0]) and not np.allclose(second[1], first[1])
    assert_same((action, second), trained.step(obs, first, reset))
    np.testing.assert_allclose(exported.call(obs, first, reset)[1], second, atol=1e-6)
    assert policy.value(obs, first).shape == (2,)
    with pytest.raises(ConfigError, match=r"recurrent: use policy\.step"):
        policy.act(obs)


def test_minibatches_hold_whole_sequences():
    with pytest.raises(ConfigError, match="between environments; the nearest that does is 8"):
        tiny(recurrent="gru", minibatch_size=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "low", "high"),
    [({}, -0.3, 0.3), ({"recurrent": "lstm", "recurrent_size": 32}, 0.95, 1)],
)
def test_only_a_recurrent_ppo_solves_memory_chain(memory, low, high, optimized):
    config = {"agent": "ppo", "env": "MemoryChain-bsuite", "total_steps": 1e5, "rollout_length": 32}
    train = jaxrl.make_train(config | memory)
    assert low <= jaxrl.evaluate(train.policy(train(KEY).state), 500).mean_return <= high
