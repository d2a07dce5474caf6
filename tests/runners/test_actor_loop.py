"""`make_envs` and `rollout` in a loop of the user's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import ConfigError
from tests.probes import KEY, Corridor, Scripted


def coin(obs, carry, keys):
    return jax.vmap(jax.random.bernoulli)(keys).astype(int), carry, None


def on_two_devices(envs, length):
    return jax.pmap(lambda x: jaxrl.rollout(envs, coin, x, length, jaxrl.Axis("d")), "d")


@pytest.mark.parametrize("back_end", ["gymnax", "envpool", "gymnasium"])
def test_each_device_collects_its_own_share_from_any_back_end(back_end):
    envs, actors = jaxrl.make_envs(f"{back_end}:CartPole-v1", KEY, num_envs=4, devices=2)
    collect = on_two_devices(envs, 64)
    actors, first, episodes = collect(actors)
    _, second, _ = collect(actors)
    assert first.obs.shape == (2, 64, 2, 4)
    assert len({shard.device for shard in first.obs.addressable_shards}) == 2
    assert len(np.unique(np.asarray(first.obs)[:, 0].reshape(4, -1), axis=0)) == 4
    np.testing.assert_array_equal(second.obs[:, 0], first.last_obs)
    ended, score, length, _ = jax.device_get(episodes)
    assert ended.any(1).all() and np.array_equal(score[ended], length[ended])

    # The cart moves by its velocity, which holds only if each device got its own results.
    t = jax.tree.map(lambda x: np.asarray(x)[1], second)
    moved = t.obs[..., 0] + 0.02 * t.obs[..., 1]
    np.testing.assert_allclose(t.next_obs[..., 0][t.valid], moved[t.valid], atol=1e-5)


def test_a_carry_is_wiped_at_each_episodes_start():
    envs, actors = jaxrl.make_envs(Corridor(True), KEY, num_envs=1)

    def count(obs, carry, keys):
        return jnp.zeros(1, int), carry + 1, None

    trajectory = jaxrl.rollout(envs, count, actors._replace(carry=jnp.zeros(1)), 5)[1]
    assert trajectory.carry[:, 0].tolist() == [0, 1, 0, 1, 0]


def test_clipping_leaves_the_scores_whole():
    envs, actors = jaxrl.make_envs(Scripted, KEY, num_envs=1, clip_rewards=True)
    _, trajectory, episodes = jaxrl.rollout(envs, coin, actors, 3)
    assert (trajectory.reward.sum(), episodes.score[-1, 0]) == (3, 15)


def test_an_environments_error_is_raised_and_not_learned_from():
    envs, actors = jaxrl.make_envs(lambda: Scripted(fail_at=2), KEY, num_envs=1)
    with pytest.raises(Exception, match="the simulator broke"):
        jax.block_until_ready(jax.jit(lambda x: jaxrl.rollout(envs, coin, x, 4))(actors))


def test_mistakes_are_named():
    envs, actors = jaxrl.make_envs(Corridor(True), KEY, num_envs=4, devices=2)
    with pytest.raises(ConfigError, match=r"call rollout inside jax\.pmap"):
        jaxrl.rollout(envs, coin, actors, 4)
    with pytest.raises(ConfigError, match="act should return actions as integers"):
        wrong = jax.pmap(
            lambda x: jaxrl.rollout(envs, lambda o, *_: (o, None, None), x, 4, jaxrl.Axis("d")), "d"
        )
        wrong(actors)
    with pytest.raises(ConfigError, match="num_envs=3 cannot be split over 2"):
        jaxrl.make_envs(Corridor(True), KEY, num_envs=3, devices=2)
    with pytest.raises(ConfigError, match="unknown setting of make_envs 'lr'"):
        jaxrl.make_envs(Corridor(True), KEY, num_envs=2, lr=1)
    with pytest.raises(ConfigError, match="outside jit"):
        jax.jit(lambda key: jaxrl.make_envs(Scripted, key, num_envs=2)[1])(KEY)
