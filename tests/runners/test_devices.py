import functools
import glob

import jax
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

import jaxrl
from jaxrl import ConfigError
from jaxrl.agents import Learner, a2c_update, ppo_update
from jaxrl.agents.actor_critic import ActorCritic
from jaxrl.axis import Axis
from tests.probes import KEY, TINY, Corridor, Scripted, assert_same, flat, learned, rollout, tiny

KEYS = jax.random.split(KEY, 4)
ONE_PPO_STEP = functools.partial(ppo_update, key=KEY, num_epochs=1, num_minibatches=1)


def test_every_environment_has_its_own_streams():
    log, streams = {}, []
    train = tiny(env=lambda: Scripted(log=log), num_envs=8, devices=4, pools=2)
    for seed in (0, 1):
        state = train.init(jax.random.key(seed))
        streams += map(tuple, state.actors.key.tolist())
        jaxrl.evaluate(train.policy(state), episodes=8, seed=seed)
    assert len(set(streams)) == 16
    assert len(set(log["seeds"])) == len(log["seeds"]) == 32


def test_environments_explore_differently():
    _, trajectory, _ = rollout(tiny(env="Pendulum-v1"))
    noise = trajectory.action - trajectory.extras[0].mean
    assert len(np.unique(noise)) == noise.size


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "update"), [("a2c", a2c_update), ("ppo", ONE_PPO_STEP)])
def test_the_gradient_does_not_depend_on_the_device_count(agent, update):
    settings = {"env": "envpool:CartPole-v1", "rollout_length": 64}  # its resets make shards uneven
    train = tiny(agent, **settings)
    state, trajectory, _ = rollout(train)
    learner, hparams = jax.device_get((state.learner, state.hparams))
    parts = ActorCritic(train.config, train.spec)
    samples = jax.device_get(parts.samples(learner, hparams, trajectory, Axis()))
    assert len(set(samples.valid.reshape(4, -1).sum(1))) > 1
    network, descent = parts.network(learner), optax.sgd(1.0)
    before = Learner(learner.params, descent.init(learner.params))

    def gradient(placement):
        def program(samples):
            return update(network, descent, before, samples, hparams, axis=placement.axis)[0].params

        spread = PartitionSpec(placement.axis.name)
        after = placement.compile(program, (spread,), PartitionSpec())(samples)
        return flat(before.params) - flat(after)

    one, four = gradient(train.placement), gradient(tiny(agent, devices=4, **settings).placement)
    assert np.abs(one).max() > 0.01
    np.testing.assert_allclose(four, one, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Pendulum-v1", "envpool:CartPole-v1", "gymnasium:CartPole-v1"])
def test_four_devices_give_the_same_run_as_one(env):
    settings = {"env": env, "num_envs": 8, "total_steps": 256, "minibatch_size": 64}
    pools = {"pools": 2} if ":" in env else {}
    one, four = tiny(**settings)(KEY), tiny(devices=4, **settings, **pools)(KEY)
    for part in ("params", "obs_stats", "return_stats"):
        a, b = (learned(getattr(out.state.learner, part)) for out in (one, four))
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)
    for name in ("episodes", "episode_return", "loss"):
        np.testing.assert_allclose(one.metrics[name], four.metrics[name], rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["a2c", "ppo", "dqn"])
@pytest.mark.parametrize("env", ["Asterix-MinAtar", "Pong-v5"])
def test_replicas_stay_equal_and_hold_a_quarter_each(agent, env):
    adaptive = {
        "a2c": {},
        "ppo": {"kl_coef": 0.2, "kl_target": 1e-4, "num_epochs": 1},
        "dqn": {"prioritized": True, "replay_ratio": 0.5},
    }[agent]
    network = [(4, 4, 4), 8]
    state = tiny(agent, env=env, devices=4, total_steps=1600, network=network, **adaptive)(
        KEY
    ).state
    for leaf in jax.tree.leaves(state.learner):
        copies = [shard.data for shard in leaf.addressable_shards]
        assert_same(copies, [copies[0]] * 4)
    for leaf in jax.tree.leaves((state.actors, state.per_env)):
        assert [len(shard.data) for shard in leaf.addressable_shards] == [1] * 4


@pytest.mark.slow
def test_pmap_gives_independent_runs():
    train = tiny()
    params = jax.device_get(jax.pmap(train)(KEYS).state.params)
    last = jax.tree.map(lambda x: x[3], params)
    np.testing.assert_allclose(flat(last), flat(train(KEYS[3]).state.params), atol=1e-5)
    assert len({flat(jax.tree.map(lambda x, i=i: x[i], params)).sum() for i in range(4)}) == 4


@pytest.mark.slow
def test_pmap_with_an_axis_name_is_one_learner_that_learns(optimized):
    train = jaxrl.make_train(jaxrl.preset("ppo-cartpole"), axis_name="d")
    out = jax.device_get(jax.pmap(train, axis_name="d")(KEYS))
    for leaf in jax.tree.leaves(out.state.learner):
        assert_same(list(leaf), [leaf[0]] * 4)
    assert len(np.unique(out.state.actors.obs[..., 0])) == 16
    policy = train.policy(jax.tree.map(lambda x: x[0], out.state))
    assert jaxrl.evaluate(policy).mean_return >= 475


def test_misuse_of_axis_name():
    config = {"agent": "ppo", **TINY}
    with pytest.raises(ConfigError, match=r"inside jax\.pmap"):
        jaxrl.make_train(config, axis_name="d")(KEY)
    with pytest.raises(ConfigError, match="leave devices at 1"):
        jaxrl.make_train(config | {"devices": 2}, axis_name="d")
    with pytest.raises(ConfigError, match="num_envs=10 cannot be split over 4"):
        jax.pmap(jaxrl.make_train(config | {"num_envs": 10}, "d"), axis_name="d")(KEYS)


def test_misuse_of_pmap():
    with pytest.raises(ConfigError, match="use axis_name instead"):
        jax.pmap(tiny(devices=2))(KEYS)
    train = tiny()
    with pytest.raises(ConfigError, match="holds several runs"):
        train.policy(jax.pmap(train.init)(KEYS))


def test_a_missing_gpu_is_an_error_and_an_idle_one_a_notice(monkeypatch, recwarn):
    with pytest.raises(ConfigError, match=r"only cpu devices; run `pip install 'jax\[cuda"):
        tiny(platform="gpu")
    monkeypatch.setattr(glob, "glob", lambda pattern: ["/dev/nvidia0"])
    tiny(platform="cpu")
    assert not any("GPU" in str(warning.message) for warning in recwarn)
    with pytest.warns(UserWarning, match=r"has a GPU.*pip install 'jax\[cuda"):
        tiny()


def test_an_environment_may_have_empty_arrays():
    """One in its state, and a constant from setting a whole slice. XLA can crash on either."""

    class Empty(Corridor):
        def reset(self, key, params):  # unlike gymnax's own, it is not jitted
            grid = jax.numpy.zeros((3, 3, 2)).at[:, :, 0:2].set(jax.random.uniform(key, (2,)))
            return grid[0, 0], jax.numpy.zeros(0)

        def step(self, key, state, action, params):
            obs = self.reset(key, params)[0]
            return obs, state + 1, obs[0], True, False, {"final_observation": obs}

    one, two = (tiny("a2c", env=Empty(True), devices=x)(KEY).state.actors for x in (1, 2))
    assert_same((one.obs, one.env), (two.obs, two.env))
